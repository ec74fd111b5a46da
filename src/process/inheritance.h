/*
 * What treadle inherited was meant for the program. This hands on the parts that exec keeps and
 * fork does not, and lets go of the parts that fork leaves with treadle as well.
 */
#pragma once

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/time.h>

struct inheritance {
	int parent; /* treadle */
	sigset_t blocked;
	struct itimerval timers[3];
	int parent_death_signal, is_subreaper;
	int policy, nice; /* 0 unless fork resets them */
	struct sched_param priority;
};

/* Before the fork. Stops treadle's timers and blocks all its signals. */
void inheritance_take(struct inheritance *inheritance);
/* In the program's process. Returns the environment, which it may have replaced. */
char **inheritance_hand_on(const struct inheritance *inheritance, char **environment);

/*
 * After the fork: a pipe ends, and a port or a lock is free, as soon as the program closes it.
 * Standard error stays open for treadle's own words.
 */
void inheritance_close_descriptors(bool keep_output);
