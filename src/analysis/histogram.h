/* Durations in buckets a sixteenth of an octave wide, so a percentile is within about 3%. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum {
	HISTOGRAM_STEP_BITS = 4,
	HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS,
	HISTOGRAM_BUCKETS = 40 * HISTOGRAM_STEPS,
};

struct histogram {
	uint64_t count, sum, max;
	uint64_t *buckets; /* allocated at the first value: most threads of a large program idle */
};

static inline int histogram_bucket(uint64_t ns)
{
	int shift = 63 - __builtin_clzll(ns | HISTOGRAM_STEPS) - HISTOGRAM_STEP_BITS;

	return (int)MIN(shift * HISTOGRAM_STEPS + (ns >> shift), HISTOGRAM_BUCKETS - 1);
}

static inline void histogram_add_many(struct histogram *histogram, uint64_t ns, uint64_t count)
{
	if (G_UNLIKELY(!histogram->buckets))
		histogram->buckets = g_new0(uint64_t, HISTOGRAM_BUCKETS);
	histogram->count += count;
	histogram->sum += ns * count;
	histogram->max = MAX(histogram->max, ns);
	histogram->buckets[histogram_bucket(ns)] += count;
}

/* A function that only prefetches has no effect that the compiler sees, and its calls would go. */
static inline __attribute__((always_inline)) void
histogram_prefetch(const struct histogram *histogram, uint64_t ns)
{
	__builtin_prefetch((void *)((uintptr_t)histogram->buckets +
	                            histogram_bucket(ns) * sizeof(*histogram->buckets)));
}

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
	histogram_add_many(histogram, ns, 1);
}

void histogram_merge(struct histogram *into, const struct histogram *from);
void histogram_deinit(struct histogram *histogram);

/* `share` is 0.5 for the median. 0 when empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double share);
