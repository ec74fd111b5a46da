/* Finds an Erlang process that keeps a normal scheduler, and emits that as a hold. */
#pragma once

#include "capture/kernel/tasks.h"
#include "capture/native/erlang.h"

/* One scheduler's. The caller fills in the first group, and zeroes the rest. */
struct long_call {
	struct tasks *tasks;
	struct erlang_thread *erlang; /* NULL for a thread that is no scheduler */
	uint32_t thread;

	struct beam_process process; /* as at the last look; no address if there was none */
	uint64_t since, cpu_ns;      /* when it was first seen so, and the scheduler's CPU time */
	bool computes;               /* it has had a long time on a CPU since */
	uint32_t resource;           /* of the hold, once that is open */
};

/* Call it at the start of each look. It ends the hold of a process that has yielded. */
void long_call_check(struct long_call *call, uint64_t cpu_ns, uint64_t now);
/*
 * Returns the stack of a trace from that look, and begins a hold if one is due. A wait for one of
 * the virtual machine's own locks is not the process's doing, and does not come here.
 */
uint32_t long_call_stack(struct long_call *call, const struct native_trace *trace, bool blocked,
                         uint64_t now);
