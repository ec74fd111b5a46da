#include "capture/kernel/futex.h"

#include <linux/futex.h>
#include <pthread.h>

#include "linux/remote_memory.h"

/* glibc's private values, which have been the same since 2.25. */
enum {
	MUTEX_CONTENDED = 2,
	MUTEX_TYPE = 3,
	MUTEX_ROBUST = 16,
	MUTEX_INHERITS = 32,
	MUTEX_SHARED = 128,
	MUTEX_ELISION = 256 | 512,

	RWLOCK_WRITE_PHASE = 1,
	RWLOCK_WRITER = 2, /* holds it, or is next */
	RWLOCK_READER_SHIFT = 3,
	RWLOCK_HAS_WAITERS = 2,

	LOCK_PI2 = 13,
	THREAD_ID_MAX = 1 << 22,
	USERS_MAX = 1 << 20,
};

static bool is_libc_code(int tid, uint64_t address)
{
	g_autoptr(GArray) maps = procfs_maps(tid);
	const struct mapping *mapping = mapping_at(maps, address);

	return mapping && mapping_is_libc(mapping);
}

static bool is_held_mutex(const struct __pthread_mutex_s *mutex, int operation, uint32_t expected)
{
	int kind = mutex->__kind;
	bool inherits = operation == FUTEX_LOCK_PI || operation == LOCK_PI2;

	if (kind & ~(MUTEX_TYPE | MUTEX_ROBUST | MUTEX_INHERITS | MUTEX_SHARED | MUTEX_ELISION) ||
	    inherits != !!(kind & MUTEX_INHERITS) || mutex->__owner <= 0 ||
	    mutex->__owner > THREAD_ID_MAX || !mutex->__nusers || mutex->__nusers > USERS_MAX)
		return false;
	if (kind & (MUTEX_ROBUST | MUTEX_INHERITS))
		return (mutex->__lock & FUTEX_TID_MASK) == mutex->__owner;
	return expected == MUTEX_CONTENDED && mutex->__lock > 0 &&
	       mutex->__lock <= MUTEX_CONTENDED && !mutex->__list.__prev && !mutex->__list.__next &&
	       !mutex->__count == ((kind & MUTEX_TYPE) != PTHREAD_MUTEX_RECURSIVE);
}

static bool identify_mutex(int pid, int tid, const struct task_syscall *call, struct futex *futex)
{
	int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
	struct __pthread_mutex_s mutex, again;

	if (!remote_read(tid, futex->address, &mutex, sizeof(mutex)) ||
	    !is_held_mutex(&mutex, operation, call->arguments[2]))
		return false;
	futex->owner = procfs_find_thread(pid, mutex.__owner);
	if (!futex->owner) {
		/* With no thread to vouch for it, it could be any data: ask who made the call. */
		if (!is_libc_code(tid, call->program_counter) ||
		    (operation == FUTEX_WAIT_BITSET && !call->arguments[3]))
			return false;
		/* A shared one may be held in another process, and the owner may just have left. */
		futex->owner_gone = !(mutex.__kind & MUTEX_SHARED) &&
		                    remote_read(tid, futex->address, &again, sizeof(again)) &&
		                    again.__owner == mutex.__owner;
	}
	futex->type = "pthread_mutex";
	return true;
}

/* Waiters sleep on one of three of its words. `offset` is the one to try. */
static bool identify_rwlock(int pid, int tid, size_t offset, struct futex *futex)
{
	struct __pthread_rwlock_arch_t lock;

	if (futex->address % 8 != offset % 8 ||
	    !remote_read(tid, futex->address - offset, &lock, sizeof(lock)))
		return false;

	bool written = lock.__readers & RWLOCK_WRITE_PHASE;
	if (!(lock.__readers & RWLOCK_WRITER) || lock.__pad3 || lock.__pad4 || lock.__pad2 ||
	    lock.__flags > PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP ||
	    (lock.__wrphase_futex & ~RWLOCK_HAS_WAITERS) != written ||
	    (lock.__writers_futex & ~RWLOCK_HAS_WAITERS) != 1)
		return false;
	if (written ? !(futex->owner = procfs_find_thread(pid, lock.__cur_writer))
	            : lock.__cur_writer || !(lock.__readers >> RWLOCK_READER_SHIFT))
		return false;
	futex->address -= offset;
	futex->type = "pthread_rwlock";
	return true;
}

static bool identify_any_rwlock(int pid, int tid, uint32_t expected, struct futex *futex)
{
	typedef struct __pthread_rwlock_arch_t rwlock;

	if (!(expected & RWLOCK_HAS_WAITERS))
		return false;
	if (expected > (RWLOCK_HAS_WAITERS | 1))
		return identify_rwlock(pid, tid, offsetof(rwlock, __readers), futex);
	return identify_rwlock(pid, tid, offsetof(rwlock, __wrphase_futex), futex) ||
	       identify_rwlock(pid, tid, offsetof(rwlock, __writers_futex), futex);
}

void futex_identify(int pid, int tid, const struct task_syscall *call, struct futex *futex)
{
	int operation = (int)call->arguments[1];
	uint32_t expected = call->arguments[2];

	*futex = (struct futex){ RESOURCE_FUTEX, "futex", call->arguments[0], 0, false };
	if (identify_mutex(pid, tid, call, futex) ||
	    ((operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
	     identify_any_rwlock(pid, tid, expected, futex))) {
		futex->kind = RESOURCE_MUTEX;
	} else if (!(operation & FUTEX_PRIVATE_FLAG) && expected && expected <= THREAD_ID_MAX &&
	           (futex->owner = procfs_find_thread(pid, (int)expected))) {
		/* pthread_join waits for the kernel to clear the word that holds a thread's id. */
		futex->kind = RESOURCE_JOIN;
		futex->type = "thread";
	}
}
