/*
 * Walking a native stack from the few registers that the kernel gives of a thread that was not
 * stopped. libdw reads the rules; code that has none is walked by its frame pointers.
 */
#pragma once

#include "capture/native/code_map.h"

enum {
	NATIVE_FRAMES_MAX = 64
};

struct unwind_start {
	uint64_t program_counter, stack_pointer;
	uint64_t frame_pointer; /* 0 when unknown, as for a blocked thread */
	/* Reads the stack. */
	bool (*read)(void *context, uint64_t address, void *out, size_t size);
	void *context;
	int tid;
};

/* Innermost first. A caller's address lies within its call instruction. */
struct native_trace {
	unsigned count;
	bool whole; /* it reaches the thread's first function */
	struct code_address frames[NATIVE_FRAMES_MAX];
	uint64_t stack_pointers[NATIVE_FRAMES_MAX];
	struct unwind_start start;
};

/* Call code_map_begin() first. It stops early where it cannot be sure. */
void unwind(struct code_map *map, const struct unwind_start *start, struct native_trace *trace);
