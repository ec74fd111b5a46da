/*
 * Ticks: one for each entry to a Python frame, or resumption of one. No way of counting suits
 * every version without showing to the program:
 *
 *   to 3.10   a frame evaluator that jumps on to CPython's own, and so uses no stack
 *   3.11      each thread's C trace hook. From here on an evaluator would turn Python calls into
 *             C calls, and a deep recursion that works without treadle would crash or raise.
 *             A profile hook would hand the program's own profiler a return with no call
 *   from 3.12 a sys.monitoring tool, which moves when the program wants its number
 *
 * The program always wins a slot that both want; the ring then says that ticks were missed.
 */
#pragma once

#include "preload/gil/gil.h"

#pragma GCC visibility push(hidden)

/* CPython has just created a GIL. */
void ticks_prepare(const struct python *python);

/* In the take and drop hooks. */
void ticks_take(struct gil *gil);
void ticks_drop(struct gil *gil);

/* For ticks_monitor.c; the caller holds a GIL. */
void ticks_count(void);
void ticks_miss(void);

#pragma GCC visibility pop
