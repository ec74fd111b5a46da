/*
 * The bind library's side of the slot table. Every function keeps errno, takes no lock and does
 * nothing in a process that could not join a run.
 */
#pragma once

#include <stdbool.h>

/* Joins the run named in the environment. Hooks call it too: they may run before constructors. */
void slot_start(void);

/* Called before a thread is made. False when it needs no slot of its own. */
bool slot_expect_thread(void);
/* By a new thread, before its first instruction. */
void slot_enter_thread(void);

/* Whether this process's threads are chosen by name, and whether a name is chosen. */
bool slot_goes_by_name(void);
bool slot_is_for(const char *name);
/* Binds a thread of this process if it is wanted and a slot is free, or unbinds it if it is not. */
void slot_place_thread(int tid, bool wanted);

/*
 * Whatever a bound thread starts would inherit its one CPU. So it steps out to the mask that it
 * would have had, starts the thread or process, and steps back in with the value that it got.
 * Safe in the child of a vfork.
 */
int slot_step_out(void);
void slot_step_in(int slot);
