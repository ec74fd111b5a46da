/* Durations in buckets a sixteenth of an octave wide, so a percentile is within about 3%. */
#pragma once

#include <stdint.h>

enum {
	HISTOGRAM_STEPS = 16,
	HISTOGRAM_BUCKETS = 40 * HISTOGRAM_STEPS,
};

struct histogram {
	uint64_t count, sum, max;
	uint64_t *buckets; /* allocated at the first value: most threads of a large program idle */
};

void histogram_add(struct histogram *histogram, uint64_t ns);
void histogram_merge(struct histogram *into, const struct histogram *from);
void histogram_deinit(struct histogram *histogram);

/* `share` is 0.5 for the median. 0 when empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double share);
