#include "preload/bind/busy.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "preload/bind/decimal.h"
#include "preload/bind/names.h"
#include "preload/common/libc.h"
#include "wire/bind.h"
#include "wire/busy_threads.h"
#include "wire/seccomp.h"

enum {
	CONFINED_MAX = 128,        /* any more busy threads stay where the kernel puts them */
	LONG_SLICE_NS = 100000000, /* the longest that the kernel grants */
	FILTER_CHECK_NS = 100000000,
};

/* sched_setattr's argument, which C libraries have declared only lately. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t slice_ns, deadline_ns, period_ns;
};

static struct confined {
	_Atomic int tid; /* 0 for a free entry */
	int cpu;
	cpu_set_t own; /* the mask that the program knows of */
} confined[CONFINED_MAX];

/* Held across each look at a mask and the change that follows from it. Zeroes are unlocked. */
static union libc_mutex lock;
static _Atomic int reach; /* no entry from here on was ever used */
static bool enabled;
static int pid;
static unsigned harmless_filters;

static THREAD_LOCAL struct {
	int tid;       /* 0 until it has been busy, so that other threads search nothing */
	bool has_lock; /* a signal handler must not wait for it */
	bool gives_way;
	uint64_t own_slice_ns; /* 0 unless it has the long slice */
	bool filtered;
	int64_t filters_checked_at;
} self;

/* A filter that the program has added may kill for the calls made here. */
static bool filters_are_harmless(void)
{
	struct timespec time;

	if (!harmless_filters)
		return !syscall(SYS_prctl, PR_GET_SECCOMP);
	/* Telling one filter from two takes a look at /proc. */
	clock_gettime(CLOCK_MONOTONIC, &time);
	int64_t now = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
	if (now - self.filters_checked_at >= FILTER_CHECK_NS) {
		self.filters_checked_at = now;
		self.filtered = seccomp_filter_count() > harmless_filters;
	}
	return !self.filtered;
}

static bool take_lock(void)
{
	if (!enabled || self.has_lock)
		return false;
	self.has_lock = true;
	pthread_mutex_lock((pthread_mutex_t *)&lock);
	return true;
}

static void drop_lock(const bool *taken)
{
	if (*taken) {
		pthread_mutex_unlock((pthread_mutex_t *)&lock);
		self.has_lock = false;
	}
}

/* Until the end of the scope. */
#define LOCK(taken) __attribute__((cleanup(drop_lock))) const bool taken = take_lock()

static bool get_mask(int tid, cpu_set_t *mask)
{
	CPU_ZERO(mask);
	return syscall(SYS_sched_getaffinity, tid, sizeof(*mask), mask) > 0;
}

static bool set_mask(int tid, const cpu_set_t *mask)
{
	return !syscall(SYS_sched_setaffinity, tid, sizeof(*mask), mask);
}

static cpu_set_t only(int cpu)
{
	cpu_set_t mask;

	CPU_ZERO(&mask);
	CPU_SET(cpu, &mask);
	return mask;
}

static bool is_only(const cpu_set_t *mask, int cpu)
{
	cpu_set_t one = only(cpu);
	return !memcmp(mask, &one, sizeof(one));
}

static struct confined *find(int tid)
{
	for (int i = 0; i < reach; i++)
		if (confined[i].tid == tid)
			return &confined[i];
	return NULL;
}

static struct confined *own_entry(void)
{
	return self.tid ? find(self.tid) : NULL;
}

/* A mask that was set from outside meanwhile, as by taskset -p, stands. */
static void restore_mask(int tid, const struct confined *entry)
{
	cpu_set_t present;

	if (filters_are_harmless() && get_mask(tid, &present) && is_only(&present, entry->cpu))
		set_mask(tid, &entry->own);
}

static void release_entry(struct confined *entry)
{
	restore_mask(entry->tid, entry);
	entry->tid = 0;
}

static int release(void)
{
	if (!own_entry())
		return -1;

	KEEP_ERRNO;
	LOCK(locked);
	struct confined *entry = locked ? own_entry() : NULL;
	if (!entry)
		return -1;
	release_entry(entry);
	return entry->cpu;
}

static void release_all(void)
{
	KEEP_ERRNO;
	LOCK(locked);

	for (struct confined *entry = confined; locked && entry < confined + reach; entry++)
		if (entry->tid)
			release_entry(entry);
}

static void note_busy(int tid)
{
	self.tid = tid;
}

static bool confine(int tid, int cpu)
{
	struct confined *entry = find(tid);
	if (entry && entry->cpu == cpu)
		return true;

	KEEP_ERRNO;
	LOCK(locked);
	if (!locked || cpu >= CPU_SETSIZE)
		return false;
	if ((entry = find(tid)))
		release_entry(entry);
	if (!(entry = find(0)) && reach < CONFINED_MAX)
		entry = &confined[reach++];
	if (!entry || !filters_are_harmless() || !get_mask(tid, &entry->own) ||
	    !CPU_ISSET(cpu, &entry->own) || is_only(&entry->own, cpu))
		return false;

	cpu_set_t one = only(cpu);
	if (!set_mask(tid, &one))
		return false;
	entry->cpu = cpu;
	entry->tid = tid;
	return true;
}

/* Returns the slice that the caller had, or 0 if it stays: before Linux 6.12 there is none to set.
 */
static uint64_t exchange_slice(uint64_t slice_ns)
{
	struct scheduling scheduling = { 0 };

	if (!filters_are_harmless() ||
	    syscall(SYS_sched_getattr, 0, &scheduling, sizeof(scheduling), 0) ||
	    scheduling.policy != SCHED_OTHER || !scheduling.slice_ns)
		return 0;
	uint64_t before = scheduling.slice_ns;
	scheduling.slice_ns = slice_ns;
	return syscall(SYS_sched_setattr, 0, &scheduling, 0) ? 0 : before;
}

/* A thread that wakes pre-empts one whose slice is longer than its own. Shares stay the same. */
static void give_way(bool gives_way)
{
	if (!enabled || gives_way == self.gives_way)
		return;

	KEEP_ERRNO;
	self.gives_way = gives_way;
	if (gives_way) {
		self.own_slice_ns = exchange_slice(LONG_SLICE_NS);
	} else if (self.own_slice_ns) {
		exchange_slice(self.own_slice_ns);
		self.own_slice_ns = 0;
	}
}

static int *own_word(void)
{
	static THREAD_LOCAL int word;

	return &word;
}

const struct busy_thread_calls treadle_busy_threads = { note_busy,   confine,  release,
	                                                release_all, give_way, own_word };

void busy_undo(void)
{
	KEEP_ERRNO;

	if (!own_entry() && !self.own_slice_ns)
		return;
	if (getpid() == pid) {
		release();
		give_way(false);
		return;
	}
	/* The child of a vfork shares its parent's memory, and must leave the records alone. */
	const struct confined *entry = own_entry();
	if (entry)
		restore_mask(0, entry);
	if (self.own_slice_ns)
		exchange_slice(self.own_slice_ns);
}

/* Looked up ahead of time: later, the loader's lock may be held by a thread that awaits the GIL. */
static struct {
	__typeof__(sched_getaffinity) *sched_getaffinity;
	__typeof__(sched_setaffinity) *sched_setaffinity;
	__typeof__(pthread_getaffinity_np) *pthread_getaffinity_np;
	__typeof__(pthread_setaffinity_np) *pthread_setaffinity_np;
	__typeof__(sysconf) *sysconf;
} next;

static void find_next(void)
{
	KEEP_ERRNO;

	if (next.pthread_setaffinity_np)
		return;
	next.sysconf = NEXT(sysconf);
	/* The versions of glibc 2.3.3 take no size. */
	next.sched_getaffinity = libc_next_version("sched_getaffinity", "GLIBC_2.3.4");
	next.sched_setaffinity = libc_next_version("sched_setaffinity", "GLIBC_2.3.4");
	next.pthread_getaffinity_np = libc_next_version("pthread_getaffinity_np", "GLIBC_2.3.4");
	next.pthread_setaffinity_np = libc_next_version("pthread_setaffinity_np", "GLIBC_2.3.4");
}

/*
 * A thread is released before the program reads or sets its mask, so that the program sees its own
 * and has the last word. The policy confines the thread afresh, within the mask that it then has.
 */
#define MASK_HOOK(name, tid, parameters, ...)                                                      \
	HOOK int name parameters                                                                   \
	{                                                                                          \
		find_next();                                                                       \
		LOCK(locked);                                                                      \
		if (locked)                                                                        \
			release_thread(tid);                                                       \
		return next.name(__VA_ARGS__);                                                     \
	}

static void release_thread(int tid)
{
	KEEP_ERRNO;
	struct confined *entry = tid ? find(tid) : own_entry();

	if (entry)
		release_entry(entry);
}

MASK_HOOK(sched_getaffinity, tid, (pid_t tid, size_t size, cpu_set_t *mask), tid, size, mask)
MASK_HOOK(sched_setaffinity, tid, (pid_t tid, size_t size, const cpu_set_t *mask), tid, size, mask)
MASK_HOOK(pthread_getaffinity_np, names_tid_of(thread),
          (pthread_t thread, size_t size, cpu_set_t *mask), thread, size, mask)
MASK_HOOK(pthread_setaffinity_np, names_tid_of(thread),
          (pthread_t thread, size_t size, const cpu_set_t *mask), thread, size, mask)

#ifdef PRELOAD_FOR_MUSL
/* musl counts the machine's CPUs by the caller's mask, and os.cpu_count() keeps the GIL. */
HOOK long sysconf(int name)
{
	if (name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF)
		release();
	find_next();
	return next.sysconf(name);
}
#endif

static void begin_process(void)
{
	pid = getpid();
	memset(&lock, 0, sizeof(lock));
	self.tid = 0;
	while (reach)
		confined[--reach].tid = 0;
}

__attribute__((constructor)) static void start(void)
{
	KEEP_ERRNO;
	const char *filters = getenv(BUSY_THREADS_VARIABLE);

	find_next();
	if (!filters || getenv(BIND_VARIABLE))
		return;
	harmless_filters = decimal_read(&filters);
	begin_process();
	libc_at_fork(busy_undo, NULL, begin_process);
	enabled = true;
}
