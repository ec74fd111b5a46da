/*
 * Borrowing one thread of a process, to make a system call or call a function in it. The other
 * threads run on.
 *
 * Nothing is written to the thread's own stack, which may be a fiber's or a goroutine's with other
 * data right below it. The thread maps a stack of treadle's (see detour.h), a signal frame that
 * holds its whole state is written there, and whatever it is sent to do returns into rt_sigreturn.
 * So if treadle dies at any moment, the thread finishes the errand and puts itself back.
 */
#pragma once

#include "process/attach/objects.h"

#ifdef __x86_64__
#define CAN_CALL_REMOTELY true
#else
#define CAN_CALL_REMOTELY false
#endif

struct remote_thread;

/*
 * Runs while the thread is stopped, on another thread of treadle's. It must own no resources.
 * `writable` is the same process, with its memory open for writing.
 */
typedef void remote_work(struct remote_thread *thread, const struct remote_process *writable,
                         void *context);

/* Only threads that were in the code of `libraries` (struct object) or the main one are used. */
bool remote_run(const struct remote_process *process, const GArray *libraries, remote_work *errand,
                void *context, GError **error);

/* The call's result, with errors negative. */
int64_t remote_syscall(struct remote_thread *thread, long number, const uint64_t arguments[6]);
/* Calls `void function(uint64_t)`, which ends by raising ATTACH_DONE_SIGNAL. False if it faults. */
bool remote_call(struct remote_thread *thread, uint64_t function, uint64_t argument);
