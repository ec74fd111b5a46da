#include "analysis/summary/lane.h"

void lane_reserve(struct lane *lane, uint32_t capacity)
{
	lane->capacity = capacity;
	lane->blocks = g_renew(struct block, lane->blocks, capacity);
}

void lane_deinit(struct lane *lane)
{
	g_free(lane->blocks);
	*lane = (struct lane){ 0 };
}

uint32_t lane_search(const struct lane *lane, uint64_t time)
{
	uint32_t low = 0, high = lane->count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (lane->blocks[middle].end < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void lane_extract(const struct lane *lane, struct window window, uint64_t cell, struct lane *out)
{
	cell = cell_at_most(cell);
	for (uint32_t i = lane_search(lane, window.from);
	     i < lane->count && lane->blocks[i].start <= window.to; i++)
		lane_add(out, &lane->blocks[i], cell);
}

void lane_shares(const struct lane *lane, struct window window, size_t pixels, double *shares)
{
	if (window.to <= window.from)
		return;
	double scale = (double)pixels / (window.to - window.from);

	for (uint32_t i = lane_search(lane, window.from);
	     i < lane->count && lane->blocks[i].start < window.to; i++) {
		const struct block *block = &lane->blocks[i];
		if (!block->covered)
			continue;
		double density = (double)block->covered / (block->end - block->start);
		double left = (MAX(block->start, window.from) - window.from) * scale;
		double right = (MIN(block->end, window.to) - window.from) * scale;
		for (size_t x = left; x < pixels && x < right; x++)
			shares[x] += density * (MIN(right, x + 1) - MAX(left, x));
	}
}

struct lane_total lane_total(const struct lane *lane)
{
	struct lane_total total = { 0 };

	for (uint32_t i = 0; i < lane->count; i++) {
		total.covered += lane->blocks[i].covered;
		total.count += lane->blocks[i].count;
		total.longest = MAX(total.longest, lane->blocks[i].longest);
	}
	return total;
}
