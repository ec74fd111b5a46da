/*
 * The one stream that everything reads, from a file or live. Events come in order of time.
 * The numbers of the kinds are part of the file format (docs/trace-format.md).
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum event_kind {
	/* A thread and a resource. Only those of SHAPE_HELD are taken and dropped. */
	EVENT_TAKE = 1,        /* ends its wait, if any. value: for a GIL, see take_value() */
	EVENT_DROP = 2,        /* value: 1 when a waiter had asked for it; or turns_value() */
	EVENT_WAIT = 3,        /* starts to wait; value: its stack, if that is known yet */
	EVENT_RETRY = 4,       /* woke in vain, and waits on; value: how many more times it did */
	EVENT_REQUEST = 5,     /* waited a whole interval, asks the holder to drop, and waits on */
	EVENT_ABANDON = 6,     /* stops waiting without it: a time-out, an interruption */
	EVENT_HOLDING = 7,     /* already holds it (thread 0: somebody does); value: since when */
	EVENT_WAITING = 8,     /* already waits; value: since when, if that is known */
	EVENT_HOLD_STACK = 9,  /* value: the stack that stands for its holds since its last one */
	EVENT_WAIT_STACK = 10, /* during a wait; value: likewise for its waits */
	EVENT_COLLECTING = 11, /* value: 1 when the holder is seen collecting, 0 when no longer */
	EVENT_WAKE = 12,       /* releases or signals it while somebody waits; value: its stack */
	EVENT_WOKEN = 13,      /* its wait is answered; value: the thread that did that, if known */
	/*
	 * Is seen to own it, until the next EVENT_WAKE; value: the stack in which it took it, if
	 * known. A pool can have several owners. Thread 0: the owner has ended, or a fork left it
	 * behind.
	 */
	EVENT_OWNER = 14,
	EVENT_SPIN = 15, /* as EVENT_WAIT, but on a CPU; an EVENT_WAIT goes on with the same wait */

	/* A resource alone. */
	EVENT_INTERVAL = 16,     /* value: the switch interval in microseconds */
	EVENT_TICKS = 17,        /* value: ticks counted so far */
	EVENT_LOST = 18,         /* a gap starts: nothing is known until the next event */
	EVENT_FOUND = 19,        /* the gap ends; value: the events lost in it */
	EVENT_RESOURCE_END = 20, /* the resource, its process or its recording is gone */
	/* The thread's import has turned a free-threaded build's GIL on for good; value: its stack
	 */
	EVENT_GIL_ON = 21,

	/* A thread and a RESOURCE_MARK. value: pairs an end with its beginning; see mark_value().
	 */
	EVENT_MARK_BEGIN = 24,
	EVENT_MARK_END = 25, /* its resource is the span's name; with none, the real end was lost */
	EVENT_MARK_OPEN = 28, /* began earlier */

	/* A thread that runs a RESOURCE_LOOP. */
	EVENT_TASK = 26, /* value: the task that a sample found it in; see task_number() */
	EVENT_LATE = 27, /* value: since when something has waited for its long turn */

	/* Jobs queue for a pool of threads, of which this is one. value: see backlog_value() */
	EVENT_BACKLOG = 31,

	/* A thread alone, from the kernel's switch records. */
	EVENT_RUN = 32,     /* value: the CPU */
	EVENT_PREEMPT = 33, /* leaves the CPU but could still run */
	EVENT_SLEEP = 34,   /* leaves the CPU to wait for something */
	EVENT_NATIVE = 35,  /* value: the native frame that a sample found it in */
	EVENT_SAMPLE = 36,  /* from any source; value: the stack that it was seen to run in */

	/* A thread alone, from any source. Amounts are since the thread's last such event. */
	EVENT_THREAD_START = 40, /* started, or was first seen */
	EVENT_THREAD_END = 41,
	EVENT_CPU_TIME = 42,      /* value: nanoseconds on a CPU */
	EVENT_RUNQUEUE_TIME = 43, /* value: nanoseconds runnable but not running */
	EVENT_MIGRATIONS = 44,    /* value: moves between CPUs */
	EVENT_SEEN_ON = 45,       /* value: the CPU that it last ran on */
	EVENT_AFFINITY = 46,      /* value: the text that lists its allowed CPUs, such as "0-3" */
	/*
	 * value: nanoseconds that the cgroup of this thread's process was stopped by its quota.
	 * Each of the group's processes is told; with thread 0 the same time comes once for the
	 * group.
	 */
	EVENT_THROTTLED = 47,
	/*
	 * value: nanoseconds on a CPU that a sample found to be spinning for the resource. This is
	 * for threads whose spins are too brief for EVENT_SPIN to catch, and overrules that.
	 */
	EVENT_SPIN_TIME = 48,

	/* Neither. */
	EVENT_SWITCHES_LOST = 56, /* value: kernel records lost */
	EVENT_BREAK = 57,         /* the file is damaged here: every state is unknown */
	EVENT_RESUME = 58,        /* the file is sound again; the states follow */
	EVENT_CPU_LOAD = 59,      /* for every CPU of the machine at once; see load_value() */

	EVENT_KINDS = 64,
};

enum event_value {
	VALUE_NUMBER, /* the default */
	VALUE_CPU,
	/* Ids in the catalog. */
	VALUE_THREAD,
	VALUE_FRAME,
	VALUE_STACK,
	VALUE_TEXT,
};

struct event_traits {
	const char *name;       /* in exports; NULL for a kind that this release does not know */
	const char *value_name; /* NULL when exports leave it out, or spell it out themselves */
	enum event_value value;
	bool is_switch;  /* from the kernel's switch records */
	bool is_reading; /* from a reading of /proc or the cgroup */
};

/* By kind. Every kind needs its row, or a reader skips it. */
extern const struct event_traits event_traits[EVENT_KINDS];

struct event {
	uint64_t time; /* nanoseconds since the recording began; ticks in a gil-log */
	uint64_t value;
	uint32_t thread; /* ids in the catalog; 0 for none */
	uint32_t resource : 24;
	uint32_t kind : 8;
};

/* Receives the stream, a batch at a time. */
typedef void event_sink(void *context, const struct event *events, size_t count);

/*
 * `switched`: the thread state differs from the previous holder's. `cpu`: -1 when not noted.
 * `counted`: how far CPython's own switch counter rose, as a check on `switched`.
 */
static inline uint64_t take_value(bool switched, int cpu, uint32_t counted)
{
	return (uint64_t)counted << 18 | (uint64_t)((cpu + 1) & 0x1ffff) << 1 | switched;
}

static inline bool take_switched(uint64_t value)
{
	return value & 1;
}

static inline int take_cpu(uint64_t value)
{
	return (int)(value >> 1 & 0x1ffff) - 1;
}

static inline uint32_t take_counted(uint64_t value)
{
	return value >> 18;
}

/* `busy`: the share of the time since its last such event in which the CPU ran any program. */
static inline uint64_t load_value(unsigned cpu, double busy)
{
	return cpu * UINT64_C(10000) + (unsigned)(busy * 2000 + 1) / 2;
}

static inline uint16_t load_cpu(uint64_t value)
{
	return value / 10000;
}

static inline double load_busy(uint64_t value)
{
	return (double)(value % 10000) / 1000;
}

/* In nanoseconds: only a loop's turns that last so long are looked into. */
#define LONG_TURN UINT64_C(20000000)

/* The value of a loop's EVENT_DROP: how many turns the hold stands for, or that it was none. */
enum {
	LOOP_STOPPED = 1
};

static inline uint64_t turns_value(uint32_t turns)
{
	return (uint64_t)(turns - 1) << 1;
}

static inline uint32_t turns_in(uint64_t value)
{
	return (value >> 1 & INT32_MAX) + 1;
}

/* Tells apart a thread's tasks, by the addresses of their contexts. */
static inline uint32_t task_number(uint64_t address)
{
	return address >> 4 & INT32_MAX;
}

/* `in_task`: the span is in a task of asyncio or trio, not in a thread or a greenlet. */
static inline uint64_t mark_value(uint32_t serial, uint32_t task, bool in_task)
{
	return (uint64_t)(serial & INT32_MAX) << 32 | task << 1 | in_task;
}

static inline uint64_t mark_serial(uint64_t value)
{
	return value >> 32;
}

static inline uint64_t mark_task(uint64_t value)
{
	return value >> 1 & INT32_MAX;
}

static inline bool mark_is_in_task(uint64_t value)
{
	return value & 1;
}

enum {
	BACKLOG_PERIOD_MS = 80 /* between the counts of one pool */
};

static inline uint64_t backlog_value(uint64_t jobs, unsigned workers)
{
	return jobs * 100000 + workers % 100000;
}

static inline uint64_t backlog_jobs(uint64_t value)
{
	return value / 100000;
}

static inline uint64_t backlog_workers(uint64_t value)
{
	return value % 100000;
}
