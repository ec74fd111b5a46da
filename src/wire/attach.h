/*
 * What treadle asks of the probe in a running process.
 *
 * treadle fills the probe's `treadle_attachment` from outside, then has one of the program's
 * threads call `treadle_attach`. That thread may have been stopped anywhere, so the call takes no
 * lock that it would wait for and allocates nothing. It ends by sending itself ATTACH_DONE_SIGNAL.
 */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "wire/hooks.h"
#include "wire/settings.h"

/* Ignored by default, and harmless when spurious: the program sees it only if treadle has died. */
#define ATTACH_DONE_SIGNAL SIGURG

enum {
	ATTACH_SLOTS = 1024,
	ATTACH_INDIRECT = 32,
	ATTACH_GILS = 256,
	ATTACH_THREADS = 512,
	ATTACH_NAME_SIZE = 112,
};

enum attach_command {
	ATTACH_START = 1,
	ATTACH_STOP,
};

enum attach_result {
	ATTACH_PENDING,
	ATTACH_DONE,
	ATTACH_BUSY, /* a thread is in the middle of taking or dropping the GIL */
	ATTACH_NO_MEMORY,
	ATTACH_NO_RING,
	ATTACH_OLD_KERNEL,
	ATTACH_SEALED, /* the slots cannot be made writable */
};

/* Stands in for the loader, when treadle has mapped the probe itself. Written once. */
struct attach_link {
	uint64_t data_start, data_size; /* to be made writable */
	struct {
		uint64_t slot, resolver;
	} indirect[ATTACH_INDIRECT]; /* ends with zeros */
	uint64_t next[HOOK_COUNT], getcpuclockid;
};

struct attach_request {
	uint32_t command, result;
	char address[WIRE_ADDRESS_SIZE];

	/* The image that holds the interpreter. */
	uint64_t bias, start, end, dynamic;
	/* Where it and its libraries keep the hooked functions. None for a preloaded probe. */
	uint32_t slot_count;
	struct attach_slot {
		uint64_t address;
		uint64_t hook; /* its number, and for the probe its address; 0 if it has none */
		int32_t protection;
		uint32_t optional; /* the recording can do without it */
	} slots[ATTACH_SLOTS];

	uint64_t collecting; /* the main interpreter's flag */
	uint32_t gil_count, thread_count;
	uint64_t gils[ATTACH_GILS]; /* the main one first */
	/* A thread that is asleep or stuck passes through no hook, so it is introduced here. */
	struct attach_thread {
		uint64_t state;
		int32_t tid;
		char name[ATTACH_NAME_SIZE];
	} threads[ATTACH_THREADS];
};

struct attachment {
	uint64_t address; /* of the address that rings are sent to now */
	uint32_t patched; /* how many slots lead to the hooks */
	struct attach_link link;
	struct attach_request request;
};
