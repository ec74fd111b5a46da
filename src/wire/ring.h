/*
 * One GIL's ring: a memory file that the probe writes and the recorder reads.
 *
 * Every hook runs under the GIL's own mutex, so there is one writer at a time. The ring is a queue
 * of blocks, and the writer always reuses the lowest free one: an idle program touches one or two,
 * and the rest cost nothing until the recorder falls behind. Neither side trusts the other.
 *
 * The probe sends the file over the recorder's socket, with the key as the message. It locks the
 * file first; its mapping keeps the lock alive, so a free lock means exit or exec.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum {
	RING_VERSION = 1,
	RING_BLOCKS = 128,
	RING_BLOCK_WORDS = 1 << 14,
	RING_BLOCK_BYTES = RING_BLOCK_WORDS * 4,
	RING_HEADER_BYTES = 1 << 16, /* a whole page on every processor */
	RING_BYTES = RING_HEADER_BYTES + RING_BLOCKS * RING_BLOCK_BYTES,
	RING_STACKS = 4096,
};

/* Each writer has cache lines of its own. NOLINTNEXTLINE(*.Padding) */
struct ring_header {
	/* Set before the ring is sent. */
	uint32_t version;
	int32_t pid; /* as the program sees it */
	uint8_t major, minor;
	uint8_t subinterpreter, free_threaded, has_stacks;
	char python[19];
	uint64_t runtime, gil; /* their addresses */

	/* Written by the probe. */
	_Alignas(128) uint64_t head; /* in words, counting whole blocks ever begun */
	uint64_t lost;
	uint64_t alive_at;
	uint32_t forks;
	uint64_t
		collecting; /* the address of a flag that the holder sets while it collects, or 0 */
	uint32_t off;       /* a free-threaded build is running without the GIL */
	uint32_t no_wait_ring;      /* the process could not make one */
	uint32_t unrecorded;        /* GILs of this process that got no ring */
	uint8_t order[RING_BLOCKS]; /* where the nth block is, at n % RING_BLOCKS */

	/* Written by whichever thread holds the GIL, at any time. */
	uint64_t ticks;
	uint32_t ticks_missed; /* the program took the counter's place for a while */

	/* Written by the recorder. */
	_Alignas(128) uint64_t blocks_read;
	uint32_t stop;
};

/* The low two bits of an item's first word. */
enum ring_tag {
	TAG_RECORD,
	/* One word, by the latest holder; the other bits are the time since the latest record. */
	TAG_TAKE,
	TAG_DROP,
	TAG_BLOCK_END,
	TAG_BITS = 2,
	TAG_MASK = 3,
};

enum record_kind {
	RECORD_TAKE, /* value: see below */
	RECORD_DROP, /* value: 1 when requested */
	RECORD_WAIT,
	RECORD_RETRY,
	RECORD_REQUEST,
	RECORD_ABANDON,
	RECORD_HOLDING, /* tid 0: somebody does */
	RECORD_WAITING,
	RECORD_HOLD_STACK, /* value: a stack's slot plus one, or 0 for none */
	RECORD_WAIT_STACK,
	RECORD_COLLECTING, /* value: 1 or 0 */
	RECORD_INTERVAL,
	RECORD_TICKS,
	RECORD_LOST,
	RECORD_FOUND,       /* value: `lost` as it is now */
	RECORD_STATE,       /* value: the address of the thread's state */
	RECORD_NAME,        /* text: the thread's name */
	RECORD_STACK_BEGIN, /* value: 1 when outer frames are left out */
	RECORD_FRAME, /* outermost first. value: line; text: file, function; no text: as before */
	RECORD_STACK_END, /* value: the slot that now stands for it */
	RECORD_RESTART,   /* a new GIL lives at this address */
	/* An import has turned a free-threaded build's GIL on. value: a stack; text: the module */
	RECORD_ENABLING,
	RECORD_ENABLED, /* and it stays on */
};

/* A take's value: the rise of CPython's counter, the CPU plus one, and whether the state changed.
 */
enum {
	TAKE_COUNTED_SHIFT = 32,
	TAKE_CPU_SHIFT = 1
};

/* Text follows, each string with its zero byte, padded to a word. */
struct __attribute__((packed, aligned(4))) ring_record {
	uint8_t tag, kind;
	uint16_t words; /* with the text */
	int32_t tid;
	uint64_t time, value;
};

enum {
	RECORD_WORDS = sizeof(struct ring_record) / 4
};

/* Cycles or nanoseconds; the recorder converts. The probe takes a unit to be 0.2 to 1 ns. */
static inline uint64_t ring_clock(bool cycles)
{
#ifdef __x86_64__
	if (__builtin_expect(cycles, true))
		return __builtin_ia32_rdtsc();
#endif
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}
