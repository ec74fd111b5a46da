/*
 * A process's ring for every wait but the GIL's: a memory file that many threads write at once.
 *
 * Each thread has a lane, which shows the wait that it is in and leads to a chain of blocks with
 * the records of what it has done. Threads share nothing but the bits that say which blocks are
 * taken, so one that is descheduled or dies half-way through a record holds up no other. They take
 * the lowest free lane and block, so an idle program touches few pages. The recorder frees the
 * blocks that it has read, and the lanes of threads that have ended. Neither side trusts the other.
 *
 * The file travels, and tells of the process's end, as a GIL's ring does: see wire/ring.h.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	WAIT_RING_VERSION = 0x10001, /* never that of a GIL's ring */
	WAIT_LANES = 16384,
	WAIT_BLOCKS = 20480,
	WAIT_BLOCK_BYTES = 2048,
	WAIT_HOLDS = 16,
	WAIT_BIRTHS = 1024,

	/*
	 * A call that takes fewer units of the clock leaves no record. No thread sleeps and wakes
	 * in less than the first. Output seldom blocks, but often takes longer than that.
	 */
	BRIEF_CALL = 1 << 13,
	BRIEF_OUTPUT = 1 << 16,
};

enum wait_record_kind {
	/* Waits. Each is shown in its lane while it lasts, and becomes a record when it ends. */
	WAIT_SEMAPHORE = 1, /* address: the semaphore; number: a cpy_world_part */
	WAIT_DESCRIPTOR,    /* number: the descriptor; text: its link in /proc, but for a socket */
	WAIT_ACCEPT,        /* likewise */
	WAIT_POLL,
	WAIT_SELECT,
	WAIT_EPOLL,
	WAIT_SLEEP,
	WAIT_SIGNAL,
	WAIT_CHILD,
	WAIT_LOOKUP,
	WAIT_SPIN, /* for a lock; it is shown only during each of its calls */

	/* Moments. */
	/* address: a semaphore that somebody waits for; number: 1 while the collector runs */
	WAIT_POST = 32,
	WAIT_LONG_FORK, /* one that kept the process's memory locked */
	WAIT_NAME,      /* number: a thread that has just been started; text: its name */
	/*
	 * text: its name, if it has a new one; address: the span; object: the thread's task;
	 * lock: where the thread keeps that; number: as `in_task` in wire/mark.h
	 */
	WAIT_MARK_BEGIN,
	WAIT_MARK_END,
	/*
	 * A call of epoll_wait(). number: its time-out; address: its caller; object: how many calls
	 * since the last record have none
	 */
	WAIT_TURN_END,
	WAIT_NEXT_TURN, /* likewise, for one that returns at once and gets no further record */
	/* Its return. number: the result; object: how many ms a ready socket's data has waited */
	WAIT_TURN_BEGIN,

	/* Definitions, which come before any thread uses them. */
	WAIT_STACK_BEGIN = 64, /* number: 1 when outer frames are left out */
	WAIT_FRAME, /* outermost first. number: line; text: file, function; no text: as before */
	WAIT_STACK_END, /* stack: the key that now stands for it */
	/* text: the host that the thread is about to look up, or the locks that it holds as it
	 * blocks */
	WAIT_SUBJECT,
	/* text: a peer's sockaddr; mode: the socket's type; number: its own port, if it was
	 * accepted */
	WAIT_SOCKET,
};

enum wait_flag {
	WAIT_GAVE_UP = 1, /* it timed out, or was interrupted */
	WAIT_SHARED = 2,  /* the semaphore is shared between processes */
	WAIT_OUTPUT = 4,
	WAIT_NEVER_BLOCKED = 8, /* the call was slow, but its thread did not sleep in it */
	WAIT_COUNTS = 16,       /* the shared semaphore is known to be no mere lock */
	WAIT_GOES_ON = 64,      /* a spin that ends in a park */
	WAIT_AFTER_LOSS = 128,  /* of a mark or turn: the thread's one before it found no room */
};

/* Times are readings of ring_clock(). Text follows, padded to 8 bytes. */
struct wait_record {
	uint8_t kind, flags;
	uint16_t text_size;
	int32_t number;
	uint64_t time, end;
	uint64_t stack; /* a key, or 0 for none */
	uint64_t address;
	union {
		uint64_t lock;  /* that a semaphore serves */
		uint64_t inode; /* of a descriptor, or of a shared semaphore if that is known */
	};
	union {
		uint64_t object; /* the queue or the like behind that lock */
		uint64_t mode;   /* of a descriptor, as from stat() */
	};
};

static inline unsigned wait_record_size(unsigned text_size)
{
	return sizeof(struct wait_record) + ((text_size + 7) & ~7U);
}

/* Blocks are numbered from 1, and are zeroed as far as their records when free. */
struct wait_block {
	uint32_t used; /* bytes of whole records */
	uint32_t next; /* set once the thread has moved on */
	uint8_t records[WAIT_BLOCK_BYTES - 8];
};

enum {
	SAVED_REGISTERS = 6
};

/* The spin that a thread is in, or has left and not yet recorded: see preload/waits/spins.c. */
struct lane_spin {
	uint32_t yields;
	bool recorded;             /* early: its remaining yields are no wait */
	struct wait_record record; /* address: the place that yields */
	uint64_t registers[SAVED_REGISTERS];
};

/* All zeroes when free. */
struct wait_lane {
	_Alignas(128) int32_t tid; /* as the program sees it */
	uint32_t first_block;
	/* The wait in progress. Its `time` is stored last, and is 0 while there is none. */
	struct wait_record current;
	uint64_t state; /* the address of the thread's Python state */

	/* The thread's own. */
	uint64_t quick_call; /* see preload/gil/quick_calls.h */
	uint32_t last_block, writing;
	uint32_t sleeps; /* the kernel's count of them, when it was last asked */
	struct lane_spin spin;
	struct lane_turns {
		uint64_t recorded_at;
		int32_t fd;
		uint16_t unrecorded;
		uint8_t lost, looks_left; /* see preload/waits/turns.c */
	} turns;
};

/* Each writer has cache lines of its own. NOLINTNEXTLINE(*.Padding) */
struct wait_ring {
	/* Set before the ring is sent. */
	uint32_t version;
	int32_t pid; /* as the program sees it */
	uint8_t major, minor, free_threaded, has_stacks;

	/* Written by the recorder. A new era makes the probe define its stacks again. */
	uint32_t stop, era;
	uint32_t wants_holds; /* it may not read the process's memory */

	/* Written by the probe. */
	_Alignas(128) uint32_t lanes_begun; /* no lane from this one on has been taken */
	uint64_t lost;

	/* Set by the probe, cleared by the recorder. */
	_Alignas(128) uint64_t blocks_taken[WAIT_BLOCKS / 64];

	/* The threads that Python started last, each at its id % WAIT_BIRTHS. */
	_Alignas(4096) struct thread_birth {
		int32_t tid;
		uint64_t time; /* just after */
	} births[WAIT_BIRTHS];

	_Alignas(4096) struct wait_lane lanes[WAIT_LANES];
	struct wait_block blocks[WAIT_BLOCKS]; /* the file may end before they do */
};
