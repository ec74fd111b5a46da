/* Python's lock objects. For the files of this folder, and for use through a reader. */
#pragma once

#include "runtimes/cpython/objects.h"
#include "runtimes/cpython/variables.h"

/*
 * The object that the thread is blocked on, if `value` is that or a thin wrapper of it, such as a
 * Condition around its lock; else 0. Sets `*form` when it finds one.
 */
uint64_t cpy_unwrap(struct memory *memory, uint64_t value, struct cpy_blocker blocker,
                    enum cpy_lock_form *form);

/* The address of the first slot of a frame's value stack. */
uint64_t cpy_value_stack(struct memory *memory, uint64_t frame);

/* A slot's object, or that to which its method is bound. */
uint64_t cpy_slot_subject(struct memory *memory, uint64_t slot);
