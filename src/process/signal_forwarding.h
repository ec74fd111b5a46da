/*
 * Passing signals on to the program exactly once. A signal that treadle receives is held for a
 * moment. If the witness receives it too in that time, it has reached the program by itself;
 * otherwise it is passed on. When in doubt it is passed on. Nothing here allocates.
 */
#pragma once

#include <signal.h>
#include <stddef.h>
#include <stdint.h>

#include "process/witness.h"

struct held_signal {
	int number, code, sender;
	union sigval value;
	bool by_witness; /* the witness received it first, and treadle may be about to */
	uint64_t since, due;
};

struct signal_forwarding {
	struct witness witness;
	size_t count;
	struct held_signal held[1024]; /* oldest first */
};

/* Real-time signals queue, and the rest of them must wait their turn outside. */
bool signal_forwarding_has_room(const struct signal_forwarding *forwarding);
void signal_forwarding_add(struct signal_forwarding *forwarding, const siginfo_t *info);
/* Hears the witness, and passes on what is due. Call it every few milliseconds while `count`. */
void signal_forwarding_step(struct signal_forwarding *forwarding);
/* Holds nothing back any longer. */
void signal_forwarding_flush(struct signal_forwarding *forwarding);
