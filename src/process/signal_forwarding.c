#include "process/signal_forwarding.h"

#include <unistd.h>

#include "base/units.h"
#include "linux/procfs.h"

/* A sender that goes from process to process has finished once it has slept this long. */
#define GRACE (20 * NS_PER_MS)
/* One that never sleeps is waited for no longer than this. */
#define LONGEST_HOLD (200 * NS_PER_MS)

static void drop(struct signal_forwarding *forwarding, size_t index)
{
	struct held_signal *held = forwarding->held + index;

	memmove(held, held + 1, (--forwarding->count - index) * sizeof(*held));
}

bool signal_forwarding_has_room(const struct signal_forwarding *forwarding)
{
	return forwarding->count < G_N_ELEMENTS(forwarding->held);
}

/*
 * Ordinary signals merge while they are pending, so the witness may report fewer than treadle
 * received. Of those that the program sent to its group, a spare one would hit treadle's parent.
 */
static bool is_programs_own(const struct signal_forwarding *forwarding,
                            const struct held_signal *held)
{
	return held->sender == forwarding->witness.program && held->number < SIGRTMIN;
}

/* One that treadle received and one that the witness received cancel each other. */
static bool cancel_one(struct signal_forwarding *forwarding, const struct held_signal *arrival)
{
	for (size_t i = 0; i < forwarding->count; i++) {
		const struct held_signal *held = &forwarding->held[i];
		if (held->number == arrival->number && held->by_witness != arrival->by_witness &&
		    !is_programs_own(forwarding, held)) {
			drop(forwarding, i);
			return true;
		}
	}
	return false;
}

/* The witness's report replaces all its like, and answers for later ones too while it is held. */
static bool cancel_programs_own(struct signal_forwarding *forwarding,
                                const struct held_signal *arrival)
{
	for (size_t i = forwarding->count; i--;) {
		const struct held_signal *held = &forwarding->held[i];
		if (held->number != arrival->number || !is_programs_own(forwarding, held))
			continue;
		if (arrival->by_witness)
			drop(forwarding, i);
		else if (held->by_witness)
			return true;
	}
	return false;
}

static void hold(struct signal_forwarding *forwarding, struct held_signal arrival)
{
	if (is_programs_own(forwarding, &arrival) ? cancel_programs_own(forwarding, &arrival)
	                                          : cancel_one(forwarding, &arrival))
		return;
	arrival.since = monotonic_ns();
	arrival.due = arrival.since + GRACE;
	if (signal_forwarding_has_room(forwarding))
		forwarding->held[forwarding->count++] = arrival;
}

void signal_forwarding_add(struct signal_forwarding *forwarding, const siginfo_t *info)
{
	hold(forwarding, (struct held_signal){ .number = info->si_signo,
	                                       .code = info->si_code,
	                                       .sender = info->si_code > 0 ? 0 : info->si_pid,
	                                       .value = info->si_value });
}

static void hear_witness(void *context, int number, int sender)
{
	struct signal_forwarding *forwarding = context;

	if (witness_is_beside(&forwarding->witness))
		hold(forwarding, (struct held_signal){
					 .number = number, .sender = sender, .by_witness = true });
}

static void pass_on(const struct signal_forwarding *forwarding, const struct held_signal *held)
{
	int program = forwarding->witness.program;
	/* The terminal and job control address a group, and the program may have made its own. */
	bool to_group =
		(held->code == SI_KERNEL || held->number == SIGCONT) && getpgid(program) == program;

	if (held->sender == program) {
		/* It was meant for the program's parent, unless it may have been for the group. */
		if (getppid() > 1 && forwarding->witness.reports >= 0)
			kill(getppid(), held->number);
	} else if (held->code == SI_QUEUE) {
		sigqueue(program, held->number, held->value);
	} else {
		kill(to_group ? -program : program, held->number);
	}
}

static bool is_busy(int pid)
{
	struct task_stat stat;

	return pid && procfs_stat(pid, pid, &stat) && (stat.state == 'R' || stat.state == 'D');
}

static void wait_for_busy_senders(struct signal_forwarding *forwarding, uint64_t now)
{
	int sender = 0;
	bool busy = false;

	for (size_t i = 0; i < forwarding->count; i++) {
		struct held_signal *held = &forwarding->held[i];
		if (held->sender != sender)
			busy = is_busy(sender = held->sender);
		if (busy)
			held->due = MIN(now + GRACE, held->since + LONGEST_HOLD);
	}
}

static void pass_on_until(struct signal_forwarding *forwarding, uint64_t time)
{
	witness_ask(&forwarding->witness, hear_witness, forwarding);
	for (; forwarding->count && forwarding->held[0].due <= time; drop(forwarding, 0))
		if (!forwarding->held[0].by_witness)
			pass_on(forwarding, &forwarding->held[0]);
}

void signal_forwarding_step(struct signal_forwarding *forwarding)
{
	uint64_t now = monotonic_ns();

	/* In this order: a sender found asleep has nothing on its way that the witness lacks. */
	wait_for_busy_senders(forwarding, now);
	pass_on_until(forwarding, now);
}

void signal_forwarding_flush(struct signal_forwarding *forwarding)
{
	if (forwarding->count)
		pass_on_until(forwarding, UINT64_MAX);
}
