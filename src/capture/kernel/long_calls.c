#include "capture/kernel/long_calls.h"

#include "base/units.h"

/* A process should yield within a millisecond. Time without a CPU does not count towards this. */
#define LONG_ON_CPU (10 * NS_PER_MS)

static void emit(const struct long_call *call, enum event_kind kind, uint64_t now, uint64_t value)
{
	tasks_emit_about(call->tasks, kind, call->thread, call->resource, now, value);
}

void long_call_check(struct long_call *call, uint64_t cpu_ns, uint64_t now)
{
	struct erlang_thread *erlang = call->erlang;
	struct beam_process process;

	if (!erlang || !erlang->scheduler)
		return;
	if (!beam_running_process(&erlang->beam, erlang->scheduler, &process))
		process = (struct beam_process){ 0 };
	if (process.address && !memcmp(&process, &call->process, sizeof(process))) {
		call->computes = cpu_ns >= call->cpu_ns + LONG_ON_CPU;
		return;
	}
	if (call->resource)
		emit(call, EVENT_DROP, now, 0);
	erlang->nif = (struct beam_function){ 0 };
	*call = (struct long_call){ call->tasks, erlang, call->thread,
		                    process,     now,    .cpu_ns = cpu_ns };
}

static void begin_hold(struct long_call *call, uint32_t stack, uint64_t now)
{
	struct catalog *catalog = call->erlang->catalog;
	char pid[BEAM_NAME_BYTES], scheduler[32];
	struct resource_entry entry = { catalog_thread(catalog, call->thread)->process,
		                        RESOURCE_SAMPLED, RESOURCE_SCHEDULER, .type = scheduler,
		                        .name = pid };

	beam_pid_name(&call->erlang->beam, call->process.pid, pid);
	g_snprintf(scheduler, sizeof(scheduler), "scheduler %u", call->erlang->number);
	call->resource = catalog_intern(catalog, TABLE_RESOURCE, &entry);
	if (call->resource) {
		emit(call, EVENT_HOLDING, now, call->since);
		emit(call, EVENT_HOLD_STACK, now, stack);
	}
}

uint32_t long_call_stack(struct long_call *call, const struct native_trace *trace, bool blocked,
                         uint64_t now)
{
	struct erlang_thread *erlang = call->erlang;
	bool in_nif = erlang_is_in_nif(trace);
	bool begins =
		!call->resource && call->process.address && (call->computes || (blocked && in_nif));
	struct beam_function nif;

	if (begins && in_nif && beam_current_nif(&erlang->beam, &call->process, &nif))
		erlang->nif = nif;

	uint32_t stack = erlang_stack(erlang, trace);
	if (begins)
		begin_hold(call, stack, now);
	return stack;
}
