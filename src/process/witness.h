/*
 * A signal does not say whether it was sent to treadle alone, to its process group, or to each
 * process of a service in turn. The witness tells these apart: it is an idle child that stands
 * where the program stands, so a signal that reaches it has reached the program too.
 */
#pragma once

#include <stdbool.h>

#include "process/notifications.h"

struct witness {
	int pid, program;
	int answers_due; /* more than one after an answer came too late */
	int questions,
		reports; /* pipes; `reports` is readable when there is one, and -1 if it died */
};

/* The caller has every signal blocked. False, with errno, on failure. */
bool witness_init(struct witness *witness, int program, char **command,
                  const struct notifications *notifications);
void witness_deinit(struct witness *witness);

/* Takes each signal that the witness has received since the last call. */
typedef void witness_listener(void *context, int number, int sender);
void witness_ask(struct witness *witness, witness_listener *listener, void *context);

/* Moves it out of treadle's process group when the program has left, and back in likewise. */
void witness_follow(const struct witness *witness);
bool witness_is_beside(const struct witness *witness);

/* Until the next question, it continues treadle if that is stopped and the program is not. */
void witness_wake_us_with_program(const struct witness *witness);
/* Has it send the next notification on, which it has done once it answers witness_ask(). */
bool witness_notify(const struct witness *witness);
