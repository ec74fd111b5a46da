/*
 * Every blocking primitive of Python's ends in a POSIX semaphore. Up to 3.12 the semaphore is the
 * lock. From 3.13 a thread that must wait for a lock "parks" on a semaphore of its own, on its
 * stack. multiprocessing's are named semaphores, which each process maps.
 */
#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/waits/spins.h"
#include "preload/waits/stacks.h"
#include "runtimes/cpython/awaited.h"
#include "runtimes/cpython/holds.h"

enum {
	PAGE_BYTES = 4096,
	/* Both C libraries start a semaphore with these three ints. */
	VALUE = 0,
	WAITERS,
	SHARING,
	GLIBC_SHARED = 128, /* in musl, that value means the opposite */
};

static int field(const sem_t *semaphore, int index)
{
	return __atomic_load_n((const int *)semaphore + index, __ATOMIC_RELAXED);
}

/* musl sets the sign bit while there are waiters. */
static bool would_block(const sem_t *semaphore)
{
	return field(semaphore, VALUE) <= 0;
}

static bool is_named(const sem_t *semaphore)
{
	return (uintptr_t)semaphore % PAGE_BYTES == 0 &&
	       field(semaphore, SHARING) == (libc_is_glibc() ? GLIBC_SHARED : 0);
}

/*
 * Processes map a named semaphore at different addresses, so its file's inode identifies it. A
 * fork child keeps this table. The recorder asks /proc about one that is missing.
 */
static struct named {
	const sem_t *semaphore;
	uint64_t inode;
	bool counts; /* it was made with another value than a lock's */
} named[1024];

static struct named *named_entry(const sem_t *semaphore)
{
	return &named[(uintptr_t)semaphore / PAGE_BYTES % (sizeof(named) / sizeof(*named))];
}

static void note_named(const sem_t *semaphore, const char *name, bool counts)
{
	KEEP_ERRNO;
	char path[288] = "/dev/shm/sem.";
	struct stat file;

	if (!libc_is_glibc())
		memset(path + strlen("/dev/shm/"), 0, strlen("sem."));
	name += *name == '/';
	memcpy(path + strlen(path), name, strnlen(name, NAME_MAX));
	bool found = !syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0);
	*named_entry(semaphore) = (struct named){ semaphore, found ? file.st_ino : 0, counts };
}

HOOK sem_t *sem_open(const char *name, int flags, ...)
{
	va_list more;

	va_start(more, flags);
	mode_t mode = flags & O_CREAT ? va_arg(more, mode_t) : 0;
	unsigned value = flags & O_CREAT ? va_arg(more, unsigned) : 0;
	va_end(more);
	real_need();
	sem_t *semaphore = REAL(sem_open)(name, flags, mode, value);
	if (semaphore != SEM_FAILED && lanes_ring())
		note_named(semaphore, name, flags & O_EXCL && value != 1);
	else if (semaphore != SEM_FAILED)
		named_entry(semaphore)->semaphore = NULL;
	return semaphore;
}

static struct wait_record record_for(enum wait_record_kind kind, const sem_t *semaphore)
{
	struct wait_record record = { .kind = kind, .address = (uintptr_t)semaphore };

	if (is_named(semaphore)) {
		const struct named *entry = named_entry(semaphore);
		bool known = entry->semaphore == semaphore;
		record.flags = WAIT_SHARED | (known && entry->counts ? WAIT_COUNTS : 0);
		record.inode = known ? entry->inode : 0;
	}
	return record;
}

/*
 * libc counts a waiter only once the hook has called it, so the hooks keep a count of their own.
 * A bucket holds the sum of its waiters' tokens. Each token is ONE_WAITER plus the address, which
 * tells a bucket whose only waiter is on another semaphore.
 */
#define ONE_WAITER (UINT64_C(1) << 48)

static uint64_t token_of(const sem_t *semaphore)
{
	return ONE_WAITER + (uintptr_t)semaphore % ONE_WAITER;
}

static uint64_t *bucket_of(const sem_t *semaphore)
{
	uint64_t hash = (uintptr_t)semaphore * UINT64_C(0x9e3779b97f4a7c15);
	return &waits->awaited[(hash >> 52) % AWAITED_BUCKETS];
}

static bool may_be_awaited(const sem_t *semaphore)
{
	uint64_t sum = __atomic_load_n(bucket_of(semaphore), __ATOMIC_RELAXED);
	return sum && (sum == token_of(semaphore) || sum >= 2 * ONE_WAITER);
}

/* A native library's own semaphores are left to those who sample it from outside. */
static const struct python *python_using(const sem_t *semaphore, uintptr_t caller)
{
	const struct python *python = waits->python;
	return python && (python_holds(python, caller) || is_named(semaphore)) ? python : NULL;
}

/* What a thread parks on is in the word before its semaphore, a call or two up the stack. */
static uint64_t lock_of(const struct python *python, const sem_t *semaphore)
{
	uintptr_t distance = (uintptr_t)semaphore - (uintptr_t)__builtin_frame_address(0);
	bool parks = python->minor >= 13 && distance < PAGE_BYTES;

	return parks ? ((const uint64_t *)semaphore)[-1] : (uintptr_t)semaphore;
}

static __attribute__((noinline)) void put_holds(struct wait_lane *lane, const struct python *python,
                                                uintptr_t state)
{
	struct cpy_hold holds[WAIT_HOLDS];
	uint64_t locks[WAIT_HOLDS];
	unsigned count = 0;

	for (int i = cpy_holds(&python->cpy, state, holds, WAIT_HOLDS); i--;)
		if (holds[i].form == CPY_LOCK || holds[i].form == CPY_RLOCK)
			locks[count++] = holds[i].lock;
	if (count)
		lane_put(lane,
		         &(struct wait_record){ .kind = WAIT_SUBJECT,
		                                .text_size = count * sizeof(*locks) },
		         locks);
}

/* Leaves `wait->time` at 0 unless the thread is about to block, and that is recorded. */
static void begin_wait(struct wait_record *wait, const sem_t *semaphore, uintptr_t caller)
{
	const struct wait_ring *ring = lanes_ring();
	const struct python *python;
	struct wait_lane *lane;

	wait->time = 0;
	if (!ring || !would_block(semaphore) || !(python = python_using(semaphore, caller)) ||
	    !(lane = lane_of_caller()) || lane->current.time)
		return;

	KEEP_ERRNO;
	uintptr_t state = lanes_own_state();
	*wait = record_for(WAIT_SEMAPHORE, semaphore);
	/* The parking lot's own mutex has no address there, and is held for an instant. */
	if (!(wait->flags & WAIT_SHARED) && !(wait->lock = lock_of(python, semaphore)))
		return;
	__atomic_fetch_add(bucket_of(semaphore), token_of(semaphore), __ATOMIC_SEQ_CST);
	wait->stack = lane_stack(lane, state);
	if (wait->stack && lanes_own_state())
		wait->object = cpy_awaited_object(&python->cpy, state);
	if (python->free_threaded && !(wait->flags & WAIT_SHARED))
		wait->number = cpy_world_part(&python->cpy, lane->state, wait->lock);
	wait->time = ring_clock(settings.cycles);
	if (would_block(semaphore)) {
		spin_before_park(lane, wait);
		if (ring->wants_holds && wait->stack && !wait->object && lanes_own_state())
			put_holds(lane, python, state);
		lane_show(lane, wait);
	} else {
		__atomic_fetch_sub(bucket_of(semaphore), token_of(semaphore), __ATOMIC_RELAXED);
		wait->time = 0;
	}
}

static int end_wait(struct wait_record *wait, const sem_t *semaphore, int result)
{
	if (!wait->time)
		return result;
	wait->end = ring_clock(settings.cycles);
	wait->flags |= result ? WAIT_GAVE_UP : 0;
	__atomic_fetch_sub(bucket_of(semaphore), token_of(semaphore), __ATOMIC_RELAXED);
	lane_end_wait(wait, NULL);
	return result;
}

HOOK int sem_wait(sem_t *semaphore)
{
	PASS_UNLESS_RECORDED(sem_wait, (semaphore));
	struct wait_record wait;

	begin_wait(&wait, semaphore, CALLER);
	return end_wait(&wait, semaphore, REAL(sem_wait)(semaphore));
}

HOOK int sem_timedwait(sem_t *semaphore, const struct timespec *deadline)
{
	PASS_UNLESS_RECORDED(sem_timedwait, (semaphore, deadline));
	struct wait_record wait;

	begin_wait(&wait, semaphore, CALLER);
	return end_wait(&wait, semaphore, REAL(sem_timedwait)(semaphore, deadline));
}

#ifndef PRELOAD_FOR_MUSL
HOOK int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline)
{
	real_need();
	if (!REAL(sem_clockwait)) {
		errno = ENOSYS;
		return -1;
	}
	PASS_UNLESS_RECORDED(sem_clockwait, (semaphore, clock, deadline));
	struct wait_record wait;

	begin_wait(&wait, semaphore, CALLER);
	return end_wait(&wait, semaphore, REAL(sem_clockwait)(semaphore, clock, deadline));
}
#endif

/* That tells why a free-threaded build had stopped its world. */
static bool is_collecting(void)
{
	const struct python *python = waits->python;
	uintptr_t state =
		python && python->free_threaded && python->cpy.layout ? lanes_own_state() : 0;

	return state &&
	       *(volatile int *)cpy_collecting_address(&python->cpy, python->runtime, state);
}

/* The record comes first: the thread that the post wakes may take this one's CPU at once. */
static __attribute__((noinline)) int post_slowly(sem_t *semaphore, uintptr_t caller)
{
	struct wait_lane *lane;

	real_need();
	if (lanes_ring() && python_using(semaphore, caller) && (lane = lane_of_caller())) {
		KEEP_ERRNO;
		struct wait_record post = record_for(WAIT_POST, semaphore);
		post.stack = lane_stack(lane, lanes_own_state());
		post.number = is_collecting();
		post.time = ring_clock(settings.cycles);
		lane_put(lane, &post, NULL);
	}
	return REAL(sem_post)(semaphore);
}

/* Up to 3.12 every release of a lock comes here. libc's count covers other processes' waiters. */
HOOK int sem_post(sem_t *semaphore)
{
	if (!REAL(sem_post) || (waits && (field(semaphore, WAITERS) || may_be_awaited(semaphore))))
		return post_slowly(semaphore, CALLER);
	return REAL(sem_post)(semaphore);
}
