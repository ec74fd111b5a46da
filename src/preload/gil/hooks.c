/*
 * The libc functions that CPython's GIL calls. A take signals `switch_cond`, a drop signals `cond`
 * and a wait is a timed wait on `cond`, all under the GIL's mutex. Other callers pass through.
 */
#include <errno.h>

#include "preload/gil/inspect.h"
#include "preload/gil/quick_calls.h"
#include "preload/gil/record.h"
#include "preload/gil/start.h"
#include "preload/waits/names.h"

#define LOCK_OF(pointer, field)                                                                    \
	((struct python_gil *)((uintptr_t)(pointer)-offsetof(struct python_gil, field)))

static bool is_new_or_main(const struct python_gil *lock)
{
	return lock == main_slot.lock || (lock->locked == -1 && lock->interval == 5000);
}

HOOK int pthread_cond_init(pthread_cond_t *cond, const pthread_condattr_t *attributes)
{
	/* Several, so that a thread that creates one meanwhile does not hide a GIL. */
	static const pthread_cond_t *recent[16];
	static unsigned next;
	enum {
		RECENT = sizeof(recent) / sizeof(*recent),
		PAGE_BYTES = 4096,
	};
	struct python_gil *lock = LOCK_OF(cond, switch_cond);
	bool paired = false;

	real_need();
	int result = REAL(pthread_cond_init)(cond, attributes);
	for (int i = 0; i < RECENT; i++)
		paired |= __atomic_load_n(&recent[i], __ATOMIC_RELAXED) == &lock->cond;
	__atomic_store_n(&recent[__atomic_fetch_add(&next, 1, __ATOMIC_RELAXED) % RECENT], cond,
	                 __ATOMIC_RELAXED);

	/*
	 * Finding the caller takes the loader's lock, whose holder may be waiting for the GIL. So
	 * the fields come first, unless they lie on another page, which need not be mapped.
	 */
	bool readable = ((uintptr_t)lock ^ (uintptr_t)cond) < PAGE_BYTES;
	if (!paired || result || (readable && !is_new_or_main(lock)))
		return result;
	const struct python *python = python_at(CALLER);
	if (python && is_new_or_main(lock))
		gil_created(lock, python);
	return result;
}

/* Nothing that a record would have to tell has changed since the last hook. */
static inline bool is_unchanged(const struct gil *gil, const struct python_gil *lock)
{
	return gil->state == lock->last_holder && gil->interval == lock->interval &&
	       gil->switch_number == lock->switch_number;
}

static __attribute__((noinline)) int signal_slowly(pthread_cond_t *cond, uintptr_t caller)
{
	struct gil *gil;

	real_need();
	if ((gil = gil_find(LOCK_OF(cond, switch_cond), caller))) {
		int tid = thread_id(pthread_self());
		bool changed = gil->holder != tid || !is_unchanged(gil, gil->lock);
		if (changed)
			lanes_note_running(gil->lock->last_holder);
		struct wait_lane *lane = quick_call_settle(tid);
		if (changed || !record_quickly(gil, TAG_TAKE, settings.cycles, QUICK_SPAN))
			record_take(gil, tid);
		__atomic_store_n(&gil->lane, lane, __ATOMIC_RELEASE);
		if (settings.fair)
			fair_take(&gil->fair, &gil->fair_gil, tid);
	} else if ((gil = gil_find(LOCK_OF(cond, cond), caller))) {
		int tid = thread_id(pthread_self());
		bool changed = !is_unchanged(gil, gil->lock);
		if (changed)
			lanes_note_running(gil->lock->last_holder);
		if (changed || !record_quickly(gil, TAG_DROP, settings.cycles, QUICK_SPAN))
			record_drop(gil, tid);
		if (settings.fair)
			return fair_drop(&gil->fair, &gil->fair_gil, tid);
	}
	return REAL(pthread_cond_signal)(cond);
}

/* With no recording, a thread that has the GIL to itself has nothing to tell. */
static __attribute__((noinline)) int signal_unrecorded(pthread_cond_t *cond, uintptr_t caller)
{
	const struct python_gil *lock = main_slot.lock;
	const struct gil *gil = main_slot.gil;
	bool drops = cond == &lock->cond;

	if ((!drops && LOCK_OF(cond, switch_cond) != lock) || !gil->started || gil->ring.open ||
	    gil->waiters || gil->resuming.tid || gil->fair.contended)
		return signal_slowly(cond, caller);
	if (!settings.fair)
		return REAL(pthread_cond_signal)(cond);
	/*
	 * Whoever waited for a switch was woken by this thread's first take. A new thread in the
	 * memory and state of an old one passes for it, which only misplaces one hold's account.
	 */
	if (drops || (gil->thread == __builtin_thread_pointer() && gil->state == lock->last_holder))
		return 0;
	return signal_slowly(cond, caller);
}

/*
 * Every take and drop comes here. The commonest case is one thread that drops the main GIL and
 * takes it straight back, around a short system call. This function handles only that case, with a
 * one-word item in the ring, and calls nothing but libc, so that it needs no stack frame.
 *
 * A one-word item names no thread: it means "the same holder again". A drop is always the holder's.
 * For a take, asking for the thread's id would be a call, so the thread pointer is compared
 * instead. That alone is not proof, because a new thread can get the memory, and so the pointer, of
 * one that has ended. But no thread ends and no new one starts within SAME_THREAD_CYCLES, about a
 * microsecond, of a drop. Any later take goes to signal_slowly(), which does ask for the id.
 */
HOOK int pthread_cond_signal(pthread_cond_t *cond)
{
	enum {
		SAME_THREAD_CYCLES = 2048
	};
	const struct python_gil *lock = main_slot.lock;
	struct gil *gil = main_slot.gil;

	if (gil && !settings.record)
		return signal_unrecorded(cond, CALLER);
	if (gil && settings.cycles && !settings.fair) {
		if (cond == &lock->cond) {
			if (is_unchanged(gil, lock) &&
			    record_quickly(gil, TAG_DROP, true, QUICK_SPAN))
				return REAL(pthread_cond_signal)(cond);
		} else if (LOCK_OF(cond, switch_cond) == lock) {
			if (is_unchanged(gil, lock) && gil->thread == __builtin_thread_pointer() &&
			    record_quickly(gil, TAG_TAKE, true, SAME_THREAD_CYCLES)) {
				quick_call_end(gil);
				return REAL(pthread_cond_signal)(cond);
			}
		}
	}
	return signal_slowly(cond, CALLER);
}

HOOK int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                const struct timespec *deadline)
{
	real_need();
	struct gil *gil = gil_find(LOCK_OF(cond, cond), CALLER);
	if (!gil)
		return REAL(pthread_cond_timedwait)(cond, mutex, deadline);

	/* CPython keeps the mutex between slices, so no other hook can have run since the last. */
	struct waiter waiter = { .tid = thread_id(pthread_self()) };
	bool first_slice = gil->resuming.tid != waiter.tid;
	unsigned long switch_number = gil->lock->switch_number;

	if (first_slice)
		quick_call_settle(waiter.tid);
	record_wait(gil, &waiter, first_slice);
	int result = settings.fair ? fair_wait(&gil->fair, &gil->fair_gil, waiter.tid)
	                           : REAL(pthread_cond_timedwait)(cond, mutex, deadline);
	/* The very test by which take_gil() decides to ask for a drop. */
	record_wake(gil, &waiter,
	            result == ETIMEDOUT && gil->lock->locked &&
	                    gil->lock->switch_number == switch_number);
	return result;
}

HOOK int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	real_need();
	struct gil *gil = settings.fair ? gil_find(LOCK_OF(cond, switch_cond), CALLER) : NULL;
	if (!gil)
		return real.cond_wait(cond, mutex);
	if (!fair_has_successor(&gil->fair))
		return 0;
	fair_cpu_begin_switch(thread_id(pthread_self()));
	int result = real.cond_wait(cond, mutex);
	fair_cpu_end_switch();
	return result;
}

HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                        void *argument)
{
	real_need();
	int result = REAL(pthread_create)(thread, attributes, run, argument);
	if (!result && main_slot.gil) {
		inspect_new_thread(thread);
		names_new_thread(thread);
	}
	return result;
}

/* A host of plug-ins may unload Python, and load it or another library over the same addresses. */
HOOK int dlclose(void *library)
{
	real_need();
	lanes_leave_ended_python();
	int result = real.dlclose(library);
	python_forget_unloaded(gil_disown);
	return result;
}
