/*
 * Hooks on making threads.
 *
 * A new thread waits at a gate while its creator binds it. So slots are taken in the order of
 * creation, the thread runs none of the program's code unbound, and a mask that the program sets
 * straight after pthread_create() is never overwritten. The creator does not wait for the thread.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#include "preload/bind/busy.h"
#include "preload/bind/names.h"
#include "preload/bind/slot.h"
#include "preload/common/libc.h"

enum {
	GATE_COUNT = 4096,
	FUTEX_PRIVATE_WAIT = 128,
	FUTEX_PRIVATE_WAKE = 129,
};

enum gate_state {
	GATE_FREE,
	GATE_SHUT,
	GATE_AWAITED,
	GATE_OPEN,
};

struct start {
	union {
		void *(*posix)(void *);
		thrd_start_t c11;
	};
	void *argument;
};

/* Not from malloc: allocators start threads, and a free() would give each thread an arena. */
static struct gate {
	_Atomic int state;
	struct start start;
	struct kernel_name name;
} gates[GATE_COUNT];

static struct gate *shut_gate(struct start start)
{
	KEEP_ERRNO;

	for (;;) {
		for (struct gate *gate = gates; gate < gates + GATE_COUNT; gate++) {
			int state = GATE_FREE;
			if (gate->state == GATE_FREE &&
			    atomic_compare_exchange_strong(&gate->state, &state, GATE_SHUT)) {
				gate->start = start;
				return gate;
			}
		}
		/* Thousands of threads have yet to run. This sleep is no cancellation point. */
		syscall(SYS_ppoll, NULL, 0, &(struct timespec){ .tv_nsec = 1000000 }, NULL, 0);
	}
}

static void forget_gates(void)
{
	for (struct gate *gate = gates; gate < gates + GATE_COUNT; gate++)
		if (gate->state != GATE_FREE)
			gate->state = GATE_FREE;
}

static __typeof__(&thrd_create) next_thrd_create(void)
{
	return NEXT(thrd_create);
}

static __typeof__(&pthread_create) next_pthread_create(void)
{
	return NEXT(pthread_create);
}

/* Later, another thread might hold the loader's lock while it waits for the caller. */
__attribute__((constructor)) static void prepare_hooks(void)
{
	KEEP_ERRNO;

	libc_at_fork(NULL, NULL, forget_gates);
	next_pthread_create();
	if (!next_thrd_create())
		dlerror();
}

static struct start pass_gate(struct gate *gate)
{
	KEEP_ERRNO;
	int state = GATE_SHUT;

	atomic_compare_exchange_strong(&gate->state, &state, GATE_AWAITED);
	while (gate->state != GATE_OPEN)
		syscall(SYS_futex, &gate->state, FUTEX_PRIVATE_WAIT, GATE_AWAITED, NULL);
	struct start start = gate->start;
	names_enter_thread(gate->name);
	gate->state = GATE_FREE;
	slot_enter_thread();
	return start;
}

/* `thread` is NULL when none could be made. */
static void open_gate(struct gate *gate, const pthread_t *thread)
{
	KEEP_ERRNO;

	if (thread)
		gate->name = names_place_thread(*thread);
	if (atomic_exchange(&gate->state, thread ? GATE_OPEN : GATE_FREE) == GATE_AWAITED)
		syscall(SYS_futex, &gate->state, FUTEX_PRIVATE_WAKE, 1);
}

static void *start_posix(void *gate)
{
	struct start start = pass_gate(gate);
	return start.posix(start.argument);
}

HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                        void *(*routine)(void *), void *argument)
{
	__auto_type create = next_pthread_create();
	busy_undo();
	if (!slot_expect_thread())
		return create(thread, attributes, routine, argument);

	struct gate *gate = shut_gate((struct start){ .posix = routine, .argument = argument });
	int slot = slot_step_out();
	int failure = create(thread, attributes, start_posix, gate);
	slot_step_in(slot);
	open_gate(gate, failure ? NULL : thread);
	return failure;
}

static int start_c11(void *gate)
{
	struct start start = pass_gate(gate);
	return start.c11(start.argument);
}

HOOK int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
	__auto_type create = next_thrd_create();
	if (!create)
		return thrd_error;
	busy_undo();
	if (!slot_expect_thread())
		return create(thread, routine, argument);

	struct gate *gate = shut_gate((struct start){ .c11 = routine, .argument = argument });
	int slot = slot_step_out();
	int result = create(thread, start_c11, gate);
	slot_step_in(slot);
	open_gate(gate, result == thrd_success ? thread : NULL);
	return result;
}
