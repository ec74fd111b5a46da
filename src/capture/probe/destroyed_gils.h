/*
 * CPython frees a subinterpreter's GIL without any call that a hook could see. So the recorder
 * looks, from outside, whether its process still lists an interpreter that has it.
 */
#pragma once

#include "capture/probe/ring_reader.h"

/* Ends the rings of those that are gone. Call it some tens of milliseconds apart. */
void end_destroyed_gils(struct ring_reader *const *readers, size_t count);
