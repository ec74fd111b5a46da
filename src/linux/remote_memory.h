/*
 * Another process's memory, as a cpy reader. A stack lies where it lay a moment ago, so a snapshot
 * starts by fetching, in one system call, the blocks that the same plan needed the last time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	SNAPSHOT_BLOCKS = 512,
};

/* Zeroed at first. */
struct snapshot_plan {
	unsigned count;
	uint64_t blocks[SNAPSHOT_BLOCKS];
};

struct snapshot;

struct snapshot *snapshot_create(void);
void snapshot_destroy(struct snapshot *snapshot);

/* Forgets what was read. The reads that follow rewrite `plan`. */
void snapshot_begin(struct snapshot *snapshot, int pid, struct snapshot_plan *plan);
bool snapshot_read(void *snapshot, uint64_t address, void *out, size_t size);
