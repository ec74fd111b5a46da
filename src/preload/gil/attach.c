/* Joining a running process; see wire/attach.h. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/common/real.h"
#include "preload/gil/inspect.h"
#include "preload/gil/patches.h"
#include "preload/gil/start.h"
#include "wire/attach.h"

enum {
	LOCK_SPINS = 1 << 14
};

HOOK void treadle_attach(struct attachment *attachment);

/* The borrowed thread may hold the mutex itself, so it must not wait for it. */
static bool try_lock(struct python_gil *lock)
{
	for (int i = 0; i < LOCK_SPINS; i++)
		if (!pthread_mutex_trylock((pthread_mutex_t *)&lock->mutex))
			return true;
	return false;
}

static void introduce_threads(struct gil *gil, const struct attach_request *request)
{
	uint64_t now = gil->ring.base;

	for (unsigned i = 0; i < request->thread_count && ring_has_room(&gil->ring); i++) {
		const struct attach_thread *thread = &request->threads[i];
		ring_put(&gil->ring, RECORD_STATE, thread->tid, now, thread->state);
		if (*thread->name)
			ring_put_text(&gil->ring, RECORD_NAME, thread->tid, 0, thread->name, NULL);
		if (gil->lock->locked && thread->state == gil->lock->last_holder)
			gil->holder = thread->tid;
	}
	if (gil->holder && ring_has_room(&gil->ring)) {
		gil->held = true;
		ring_put(&gil->ring, RECORD_HOLDING, gil->holder, now, 0);
		inspect_new_holder(gil, gil->holder, now);
	}
}

static enum attach_result start_locked(const struct attach_request *request)
{
	struct gil *gil = main_slot.gil;

	patches_leave(gil);
	settings_record_to(request->address);
	gil_record_afresh();
	if (!gil->ring.open)
		return ATTACH_NO_RING;
	/* A child that is forked meanwhile has only some of the hooks, so it must not record. */
	settings.record = false;
	if (!patches_apply(request)) {
		patches_leave(gil);
		return ATTACH_SEALED;
	}
	settings.record = true;
	if (gil->python->cpy.layout)
		gil->collecting = (const int *)request->collecting;
	introduce_threads(gil, request);
	return ATTACH_DONE;
}

static enum attach_result register_gils(const struct attach_request *request)
{
	/* No fork handler can be installed from here, so the kernel has to clear a child's state.
	 */
	if (madvise(NULL, 0, MADV_WIPEONFORK))
		return ATTACH_OLD_KERNEL;
	const struct python *python = python_adopt(request->bias, request->start, request->end,
	                                           (const void *)request->dynamic);
	for (unsigned i = 0; python && i < request->gil_count; i++) {
		if (!gil_register((struct python_gil *)request->gils[i], python))
			break;
	}
	return main_slot.gil ? ATTACH_DONE : ATTACH_NO_MEMORY;
}

static enum attach_result obey(const struct attach_request *request)
{
	bool starting = request->command == ATTACH_START;
	enum attach_result result = starting ? register_gils(request) : ATTACH_DONE;

	if (result != ATTACH_DONE || !main_slot.gil)
		return result;
	if (!try_lock(main_slot.lock))
		return ATTACH_BUSY;
	if (starting)
		result = start_locked(request);
	else
		patches_leave(main_slot.gil);
	pthread_mutex_unlock((pthread_mutex_t *)&main_slot.lock->mutex);
	return result;
}

/* What the loader would have done. Until then the probe cannot write to its own data. */
static bool link_once(const struct attach_link *link)
{
	if (real.ready)
		return true;
	if (mprotect((void *)link->data_start, link->data_size, PROT_READ | PROT_WRITE))
		return false;
	for (unsigned i = 0; i < ATTACH_INDIRECT && link->indirect[i].slot; i++)
		*(void **)link->indirect[i].slot = ((void *(*)(void))link->indirect[i].resolver)();
	for (int hook = 0; hook < HOOK_COUNT; hook++)
		real.next[hook] = (void *)link->next[hook];
	real.getcpuclockid = (void *)link->getcpuclockid;
	__atomic_store_n(&real.ready, true, __ATOMIC_RELEASE);
	return true;
}

void treadle_attach(struct attachment *attachment)
{
	int saved = errno;

	if (link_once(&attachment->link))
		attachment->request.result = obey(&attachment->request);
	errno = saved;
	syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), ATTACH_DONE_SIGNAL);
}
