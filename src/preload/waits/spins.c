/*
 * sched_yield() has no arguments, but its caller needs the lock's address afterwards, and so keeps
 * it in a register that calls preserve. Which one depends on the compiler. The first spin that ends
 * in a park tells, since a park does give the address.
 */
#include "preload/waits/spins.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/waits/stacks.h"
#include "runtimes/cpython/awaited.h"

enum {
	YIELDS_A_SPIN = 40,
	/* A run this long before a park is no chance meeting with some other use of the call. */
	YIELDS_TO_LEARN = 8,
	MUTEX_LOCKED = 1,

	/* In units of the clock. Between two yields of a spin lie a few instructions. */
	SAME_SPIN = 1 << 10,
	/* A spin's end is known only at the next one, and then the recorder may be past it. */
	TOO_LATE = 1 << 22,
	/* A shorter one costs about as much to record as it took. */
	BRIEF_SPIN = 1 << 12,
	/* A longer one has given its CPU away. */
	LONG_SPIN = 1 << 18,
};

/* As the hook leaves them on its stack. */
struct caller {
	uint64_t registers[SAVED_REGISTERS];
	uint64_t address;
};

/* The place that yields, times 8, plus the register's number. */
static uint64_t lock_register;

static void record_spin(struct wait_lane *lane, uint64_t now, uint8_t flags)
{
	struct wait_record *spin = &lane->spin.record;

	spin->flags = flags;
	if (spin->lock && !lane->spin.recorded && spin->end - spin->time >= BRIEF_SPIN &&
	    now - spin->end < TOO_LATE)
		lane_put(lane, spin, NULL);
	lane->spin.recorded = true;
}

static void begin_spin(struct wait_lane *lane, const struct caller *caller, uint64_t lock,
                       uint64_t now)
{
	struct wait_record *spin = &lane->spin.record;
	uintptr_t state = lock ? lanes_own_state() : 0;

	lane->spin.yields = 0;
	lane->spin.recorded = false;
	*spin = (struct wait_record){
		.kind = WAIT_SPIN, .time = now, .address = caller->address, .lock = lock
	};
	spin->stack = lane_stack(lane, state);
	if (spin->stack && !cpy_locked_object(waits->python->cpy.layout, lock))
		spin->object = cpy_awaited_object(&waits->python->cpy, state);
}

/*
 * The register was learned and not proved, so the kernel tries the address first. This is the call
 * by which any lock sleeps, and it returns at once.
 */
static bool is_free(uint64_t lock)
{
	KEEP_ERRNO;
	const struct timespec no_time = { 0 };
	bool readable =
		syscall(SYS_futex, lock & ~UINT64_C(3), FUTEX_WAIT_PRIVATE, UINT32_MAX, &no_time) &&
		errno == EAGAIN;

	return readable && !(*(volatile uint8_t *)lock & MUTEX_LOCKED);
}

static __attribute__((used)) int yield_for(const struct caller *caller)
{
	const struct python *python = lanes_ring() ? waits->python : NULL;
	struct wait_lane *lane;

	real_need();
	if (!python || !python->free_threaded || !python_holds(python, caller->address) ||
	    !(lane = lane_of_caller()) || lane->current.time)
		return REAL(sched_yield)();

	struct lane_spin *spin = &lane->spin;
	uint64_t known = __atomic_load_n(&lock_register, __ATOMIC_RELAXED);
	uint64_t lock = known / 8 == caller->address ? caller->registers[known % 8] : 0;
	uint64_t now = ring_clock(settings.cycles);
	if (spin->record.address != caller->address || spin->record.lock != lock ||
	    now - spin->record.end > SAME_SPIN ||
	    (spin->recorded && spin->yields >= YIELDS_A_SPIN)) {
		record_spin(lane, now, 0);
		begin_spin(lane, caller, lock, now);
	}
	spin->yields++;
	for (int i = 0; !lock && i < SAVED_REGISTERS; i++)
		spin->registers[i] = caller->registers[i];

	/* With too few CPUs, one yield can last for milliseconds. */
	if (lock && !spin->recorded)
		lane_show(lane, &spin->record);
	int result = REAL(sched_yield)();
	if (lane_of_caller() != lane)
		return result;
	lane_hide(lane);
	spin->record.end = ring_clock(settings.cycles);
	/*
	 * With the lock still taken, a park follows the last yield. Some builds go on yielding when
	 * it is free, and one that gives its CPU away then waits for a CPU and not for the lock.
	 */
	if (lock &&
	    (spin->yields >= YIELDS_A_SPIN || spin->record.end - spin->record.time > LONG_SPIN) &&
	    !spin->recorded && is_free(lock))
		record_spin(lane, spin->record.end, 0);
	return result;
}

#ifdef __x86_64__
#define PUSH(name) "push %" name "; .cfi_adjust_cfa_offset 8\n"

/* clang-format off */
HOOK __attribute__((naked)) int sched_yield(void)
{
	__asm__(PUSH("r15") PUSH("r14") PUSH("r13") PUSH("r12") PUSH("rbp") PUSH("rbx")
	        "mov %rsp, %rdi\n"
	        PUSH("rax") /* to align the stack */
	        "call yield_for\n"
	        "add $56, %rsp; .cfi_adjust_cfa_offset -56\n"
	        "ret");
}
/* clang-format on */
#else
HOOK int sched_yield(void)
{
	return yield_for(&(struct caller){ .address = CALLER });
}
#endif

static void learn_register(const struct lane_spin *spin, uint64_t lock)
{
	for (int i = 0; i < SAVED_REGISTERS && spin->yields >= YIELDS_TO_LEARN; i++) {
		if (spin->registers[i] == lock && !lock_register)
			__atomic_store_n(&lock_register, spin->record.address * 8 + i,
			                 __ATOMIC_RELAXED);
	}
}

void spin_before_park(struct wait_lane *lane, const struct wait_record *wait)
{
	struct lane_spin *spin = &lane->spin;
	bool recent = wait->time - spin->record.end < TOO_LATE;

	if (!spin->yields)
		return;
	if (!spin->record.lock && recent && wait->number == CPY_WORLD_NONE)
		learn_register(spin, wait->lock);
	bool goes_on = recent && spin->record.lock == wait->lock && spin->yields >= YIELDS_TO_LEARN;
	if (goes_on)
		spin->record.end = wait->time;
	record_spin(lane, wait->time, goes_on ? WAIT_GOES_ON : 0);
	spin->yields = spin->record.address = 0;
}
