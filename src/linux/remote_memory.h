/*
 * Another process's memory, as a cpy reader. A stack lies where it lay a moment ago, so a snapshot
 * starts by fetching, in one system call, the blocks that the same plan needed the last time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One read, with nothing kept. False unless all of it was there. */
bool remote_read(int pid, uint64_t address, void *out, size_t size);

enum {
	REMOTE_MEMORY_BLOCKS = 512,
};

/* Zeroed at first. */
struct read_plan {
	unsigned count;
	uint64_t blocks[REMOTE_MEMORY_BLOCKS];
};

struct remote_memory;

struct remote_memory *remote_memory_create(void);
void remote_memory_destroy(struct remote_memory *remote_memory);

/* Forgets what was read. The reads that follow rewrite `plan`. */
void remote_memory_begin(struct remote_memory *remote_memory, int pid, struct read_plan *plan);
bool remote_memory_read(void *remote_memory, uint64_t address, void *out, size_t size);
