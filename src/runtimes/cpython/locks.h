/* Python's lock objects. For the files of this folder, and for use through a reader. */
#pragma once

#include "runtimes/cpython/lock_form.h"
#include "runtimes/cpython/objects.h"

/* What a Condition or another thin wrapper holds, or else the value itself; 0 for no object. */
uint64_t cpy_unwrap(struct memory *memory, uint64_t value, enum cpy_lock_form *form);

/* What a thread that waits for this lock object blocks on, as in cpy_blocker. */
uint64_t cpy_lock_address(struct memory *memory, uint64_t object, enum cpy_lock_form form);

/* The address of the first slot of a frame's value stack. */
uint64_t cpy_value_stack(struct memory *memory, uint64_t frame);

/* A slot's object, or that to which its method is bound. */
uint64_t cpy_slot_subject(struct memory *memory, uint64_t slot);
