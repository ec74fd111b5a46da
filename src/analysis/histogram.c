#include "analysis/histogram.h"

#include <math.h>

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	if (!from->buckets)
		return;
	if (!into->buckets)
		into->buckets = g_new0(uint64_t, HISTOGRAM_BUCKETS);
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
	into->count += from->count;
	into->sum += from->sum;
	into->max = MAX(into->max, from->max);
}

void histogram_deinit(struct histogram *histogram)
{
	g_free(histogram->buckets);
	*histogram = (struct histogram){ 0 };
}

uint64_t histogram_percentile(const struct histogram *histogram, double share)
{
	uint64_t rank = MAX(ceil(share * histogram->count), 1), below = 0;

	for (int i = 0; rank < histogram->count && i < HISTOGRAM_BUCKETS; i++) {
		below += histogram->buckets[i];
		if (below >= rank) {
			int shift = MAX(i / HISTOGRAM_STEPS - 1, 0);
			uint64_t low = (uint64_t)(i - shift * HISTOGRAM_STEPS) << shift;
			return MIN(low + (UINT64_C(1) << shift) / 2, histogram->max);
		}
	}
	return histogram->max;
}
