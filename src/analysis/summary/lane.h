/*
 * A lane is spans of one kind, in order, summarised for drawing. The axis is divided into cells. A
 * span at least a cell long is kept as it is; shorter ones that start in the same cell become one
 * block, which keeps their total and their longest.
 */
#pragma once

#include "analysis/spans.h"

struct block {
	uint64_t start, end;
	uint64_t covered; /* by its spans; with a count of 1 that is end - start */
	uint64_t longest;
	uint32_t count;

	/* Of the longest, as in struct span. In a thread's own row, `thread` is the responsible. */
	uint32_t thread, stack, responsible_stack, culprit, culprit_stack;
	uint32_t resource : 24, flags : 8;
	uint8_t responsible_state, culprit_state;
};

/* All of a wait's or turn's block but its figures. */
static inline struct block block_of_wait(const struct span *wait)
{
	return (struct block){ .start = wait->start,
		               .end = wait->end,
		               .thread = wait->responsible,
		               .stack = wait->stack,
		               .responsible_stack = wait->responsible_stack,
		               .culprit = wait->culprit,
		               .culprit_stack = wait->culprit_stack,
		               .resource = wait->resource,
		               .flags = (uint8_t)wait->flags,
		               .responsible_state = wait->responsible_state,
		               .culprit_state = wait->culprit_state };
}

/* Blocks in order of time, never overlapping. */
struct lane {
	struct block *blocks;
	uint32_t count, capacity;
};

void lane_deinit(struct lane *lane);
void lane_reserve(struct lane *lane, uint32_t capacity);

/* Cells are powers of two, so that coarsening late gives the same as starting coarse. */
static inline uint64_t cell_at_most(uint64_t length)
{
	return length ? UINT64_C(1) << (63 - __builtin_clzll(length)) : 0;
}

static inline uint64_t lane_end(const struct lane *lane)
{
	return lane->count ? lane->blocks[lane->count - 1].end : 0;
}

/* Merges `next` into `last` if the cell allows. */
static inline bool block_absorb(struct block *last, const struct block *next, uint64_t cell)
{
	if ((last->start ^ next->start) >= cell || last->longest >= cell || next->longest >= cell ||
	    last->count > UINT32_MAX - next->count)
		return false;

	uint64_t start = last->start, covered = last->covered + next->covered;
	uint32_t count = last->count + next->count;
	if (next->longest > last->longest)
		*last = *next;
	last->start = start;
	last->end = next->end;
	last->covered = covered;
	last->count = count;
	return true;
}

/* Returns whether the lane grew. */
static inline bool lane_add(struct lane *lane, const struct block *block, uint64_t cell)
{
	if (lane->count && block_absorb(&lane->blocks[lane->count - 1], block, cell))
		return false;
	if (lane->count == lane->capacity)
		lane_reserve(lane, lane->count + lane->count / 4 + 2);
	lane->blocks[lane->count++] = *block;
	return true;
}

/* The first block that ends at `time` or later; `count` when there is none. */
uint32_t lane_search(const struct lane *lane, uint64_t time);
/* Fills an empty lane with the blocks that touch `window`, merged to cells of `cell`. */
void lane_extract(const struct lane *lane, struct window window, uint64_t cell, struct lane *out);
/* Divides `window` into `pixels` and adds to each the share of it, 0 to 1, that the lane covers. */
void lane_shares(const struct lane *lane, struct window window, size_t pixels, double *shares);

struct lane_total {
	uint64_t covered, count, longest;
};

struct lane_total lane_total(const struct lane *lane);
