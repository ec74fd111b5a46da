#include "capture/native/erlang.h"

#include "capture/native/runtimes.h"
#include "linux/remote_memory.h"

#define PROGRAM "/beam.smp"

enum {
	/* Generated code notes the place of a BIF's call this near above its stack pointer. */
	SCRATCH_WORDS = 16,
	SCHEDULER_SEARCHES_MAX = 8,
};

struct erlang_thread *erlang_thread_create(struct native_stacks *stacks, struct catalog *catalog,
                                           uint32_t thread)
{
	struct beam_thread named = thread_in_erlang(catalog, thread);

	if (named.role >= BEAM_HELPER)
		return NULL;

	struct erlang_thread *erlang = g_new0(struct erlang_thread, 1);
	erlang->stacks = stacks;
	erlang->catalog = catalog;
	erlang->number = named.role == BEAM_SCHEDULER ? named.number : 0;
	erlang->beam.read = remote_read;
	erlang->beam.id = (int)catalog_thread(catalog, thread)->tid;
	return erlang;
}

static bool is_generated(const struct code_address *code)
{
	return !code->library || g_str_has_prefix(code->mapping->path, "/memfd:");
}

static bool is_in_machine(const struct code_address *code)
{
	return strstr(code->mapping->path, PROGRAM);
}

/* Generated code has a stack of its own, so nothing beyond its first frame can be trusted. */
static unsigned native_frames(const struct native_trace *trace)
{
	unsigned count = 0;

	while (count < trace->count && !is_generated(&trace->frames[count]))
		count++;
	return count;
}

static bool passes_through(const struct native_trace *trace, const char *function)
{
	for (unsigned i = native_frames(trace); i--;) {
		if (is_in_machine(&trace->frames[i]) &&
		    g_str_has_prefix(runtime_function(&trace->frames[i]), function))
			return true;
	}
	return false;
}

bool erlang_is_in_nif(const struct native_trace *trace)
{
	return passes_through(trace, "beam_jit_call_nif");
}

static void find_names(struct erlang_thread *thread)
{
	struct code_map *map = native_code_map(thread->stacks);
	struct beam *beam = &thread->beam;

	thread->searched = true;
	beam->atom_table = code_map_address_of(map, PROGRAM, "erts_atom_table");
	beam->process_table = code_map_address_of(map, PROGRAM, "erts_proc");
	beam->bif_table = code_map_address_of(map, PROGRAM, "bif_table");
	beam->schedulers = code_map_address_of(map, PROGRAM, "erts_aligned_scheduler_data");
	thread->has_names = beam_find_names(beam);
}

static void note_missing(const struct erlang_thread *thread, const char *what)
{
	struct task_schedstat counts;

	/* A thread that has ended shows nothing either. */
	if (procfs_schedstat(thread->beam.id, thread->beam.id, &counts))
		catalog_note(
			thread->catalog,
			"%s, since treadle did not find its way in this build of beam.smp. It "
			"reads OTP 25 to 29, and from OTP 29 needs a build that is not stripped.",
			what);
}

static void search(struct erlang_thread *thread, const struct native_trace *trace)
{
	unsigned count = native_frames(trace);

	if (count == trace->count)
		return;
	if (!thread->searched) {
		find_names(thread);
		if (!thread->has_names)
			note_missing(thread, "Erlang's functions have no names");
	}
	if (!thread->number || !count || thread->scheduler ||
	    thread->scheduler_searches == SCHEDULER_SEARCHES_MAX)
		return;
	thread->scheduler =
		beam_find_scheduler(&thread->beam, thread->number, trace->stack_pointers[count]);
	if (!thread->scheduler && ++thread->scheduler_searches == SCHEDULER_SEARCHES_MAX)
		note_missing(thread, "NIFs and BIFs that keep a scheduler were not looked for");
}

static uint32_t push_function(const struct erlang_thread *thread, uint32_t caller,
                              const struct beam_function *function)
{
	char name[BEAM_NAME_BYTES];
	struct frame_entry frame = { .flags = FRAME_NATIVE | FRAME_USER, .function = name };

	return beam_function_name(&thread->beam, function, name)
	               ? native_push(thread->stacks, caller, &frame)
	               : caller;
}

static uint32_t stack_at(const struct erlang_thread *thread, const struct code_address *code)
{
	struct beam_function function;

	return code->mapping && beam_function_at(&thread->beam, code->address, code->mapping->start,
	                                         &function)
	               ? push_function(thread, 0, &function)
	               : 0;
}

/* A BIF, and the place in generated code that called it, if that is known. */
struct bif_call {
	const struct beam_bif *bif;
	struct code_address caller;
};

/* This needs no symbols. */
static bool is_called_as_bif(const struct erlang_thread *thread, const struct native_trace *trace)
{
	unsigned count = native_frames(trace);

	return count && count < trace->count &&
	       beam_returns_from_bif(&thread->beam, trace->frames[count].address + 1);
}

/* Most BIFs are called through shared code, which notes on the stack from where. */
static struct bif_call noted_call(const struct erlang_thread *thread,
                                  const struct native_trace *trace)
{
	uint64_t words[SCRATCH_WORDS];

	if (!is_called_as_bif(thread, trace) ||
	    !trace->start.read(trace->start.context, trace->stack_pointers[native_frames(trace)],
	                       words, sizeof(words)))
		return (struct bif_call){ 0 };
	for (size_t i = 0; i < SCRATCH_WORDS; i++) {
		struct bif_call call = { .caller = code_map_find(native_code_map(thread->stacks),
			                                         words[i]) };

		if (call.caller.mapping && is_generated(&call.caller) &&
		    (call.bif = beam_bif_called_at(&thread->beam, words[i])))
			return call;
	}
	return (struct bif_call){ 0 };
}

static struct bif_call bif_call_of(const struct erlang_thread *thread,
                                   const struct native_trace *trace)
{
	unsigned count = native_frames(trace);
	struct bif_call call = noted_call(thread, trace);

	while (!call.bif && count--) {
		const struct code_address *code = &trace->frames[count];

		call.bif =
			beam_bif_at(&thread->beam,
		                    code->address - code->in_library +
		                            library_symbol_start(code->library, code->in_library));
	}
	return call;
}

uint32_t erlang_stack(struct erlang_thread *thread, const struct native_trace *trace)
{
	unsigned count = native_frames(trace);
	bool in_erlang = count < trace->count;
	uint32_t stack = 0;

	search(thread, trace);
	if (in_erlang && thread->has_names) {
		struct bif_call call = bif_call_of(thread, trace);

		if (call.bif)
			stack = push_function(thread, stack_at(thread, &call.caller),
			                      &call.bif->function);
		else if (!erlang_is_in_nif(trace))
			stack = stack_at(thread, &trace->frames[count]);
		else if (thread->nif.module)
			stack = push_function(thread, 0, &thread->nif);
	}
	if (!count && !stack && in_erlang)
		return native_push(
			thread->stacks, 0,
			&(struct frame_entry){ .flags = FRAME_NATIVE, .file = "[generated code]" });
	return native_stack(thread->stacks, count, stack);
}

static bool is_in_ets(const struct erlang_thread *thread, const struct beam_bif *bif)
{
	char name[BEAM_NAME_BYTES];

	return bif && beam_function_name(&thread->beam, &bif->function, name) &&
	       g_str_has_prefix(name, "ets:");
}

static bool is_waiting(const struct erlang_thread *thread, const struct native_trace *trace,
                       bool blocked)
{
	unsigned first = runtime_libc_frames(trace);
	const struct code_address *code = &trace->frames[first];

	if (first == trace->count || !is_in_machine(code))
		return false;
	if (g_pattern_match_simple("ethr_event_*wait", runtime_function(code)))
		return true;
	if (blocked)
		return false;
	return first ? runtime_is_yielding(trace)
	             : runtime_is_in_waiting_loop(thread->beam.id, code->address) ||
	                       g_str_equal(runtime_function(code), "scheduler_wait");
}

bool erlang_waits_for(struct erlang_thread *thread, const struct native_trace *trace, bool blocked,
                      struct resource_entry *resource)
{
	if (!is_waiting(thread, trace, blocked) || passes_through(trace, "erts_thr_progress"))
		return false;
	search(thread, trace);

	const struct beam_bif *bif = bif_call_of(thread, trace).bif;
	bool for_lock = passes_through(trace, "ethr_rwmutex") ||
	                passes_through(trace, "erts_proc_lock") || bif ||
	                is_called_as_bif(thread, trace);
	if (for_lock) {
		resource->kind = RESOURCE_MUTEX;
		resource->type = is_in_ets(thread, bif) ? RESOURCE_TYPE_ETS : RESOURCE_TYPE_ERTS;
	} else if (!blocked) {
		resource->kind = RESOURCE_SPIN;
		resource->type = "BEAM";
	}
	return for_lock || !blocked;
}
