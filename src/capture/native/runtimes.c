#include "capture/native/runtimes.h"

#include "linux/remote_memory.h"

enum {
	/* A loop that only waits is short, so its telltale instruction is this near. */
	LOOP_BYTES = 24
};

const char *runtime_function(const struct code_address *code)
{
	return code->library ? library_symbol(code->library, code->in_library) : "";
}

unsigned runtime_libc_frames(const struct native_trace *trace)
{
	unsigned count = 0;

	while (count < trace->count && (mapping_is_libc(trace->frames[count].mapping) ||
	                                mapping_is_treadles(trace->frames[count].mapping)))
		count++;
	return count;
}

void runtime_describe_wait(struct native_stacks *stacks, const struct native_trace *trace,
                           struct blocked_call *call)
{
	static const struct {
		const char *function, *type;
		enum resource_kind kind;
	} waits[] = {
		{ "pthread_cond_", "pthread_cond", RESOURCE_CONDITION },
		{ "pthread_barrier_", "pthread_barrier", RESOURCE_BARRIER },
	};
	unsigned count = runtime_libc_frames(trace);
	const char *entered = call->kind == RESOURCE_FUTEX && count
	                              ? runtime_function(&trace->frames[count - 1])
	                              : "";

	for (size_t i = 0; i < G_N_ELEMENTS(waits); i++) {
		if (strstr(entered, waits[i].function)) {
			call->kind = waits[i].kind;
			g_strlcpy(call->type, waits[i].type, sizeof(call->type));
		}
	}
	if (call->address && call->kind != RESOURCE_JOIN)
		g_strlcpy(call->name, native_variable(stacks, call->address), sizeof(call->name));
}

static const char *pool_runtime(const struct code_address *code)
{
	static const char *const runtimes[][2] = {
		{ "/libgomp", "OpenMP" },
		{ "/libomp", "OpenMP" },
		{ "/libiomp", "OpenMP" },
		{ "/libopenblas", "OpenBLAS" },
		{ "/libscipy_openblas", "OpenBLAS" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
		if (g_str_has_prefix(strrchr(code->mapping->path, '/') ?: "", runtimes[i][0]))
			return runtimes[i][1];
	}
	return NULL;
}

/*
 * These libraries are usually stripped. A sample in such a loop falls just after its slow
 * instruction: `pause`, or the `rdtsc` with which it times itself.
 */
bool runtime_is_in_waiting_loop(int tid, uint64_t address)
{
	uint8_t before[LOOP_BYTES];

	if (!remote_read(tid, address + 2 - sizeof(before), before, sizeof(before)))
		return false;
	return memmem(before, sizeof(before), "\xf3\x90", 2) ||
	       !memcmp(before + sizeof(before) - 4, "\x0f\x31", 2);
}

bool runtime_is_yielding(const struct native_trace *trace)
{
	unsigned count = runtime_libc_frames(trace);

	return count &&
	       g_str_has_suffix(runtime_function(&trace->frames[count - 1]), "sched_yield");
}

const char *runtime_spinning(const struct native_trace *trace, int tid)
{
	const struct code_address *innermost = trace->frames;
	const char *runtime = trace->count ? pool_runtime(innermost) : NULL;

	if (runtime)
		return runtime_is_in_waiting_loop(tid, innermost->address) ? runtime : NULL;

	unsigned count = runtime_libc_frames(trace);
	if (!runtime_is_yielding(trace))
		return NULL;
	return (count < trace->count ? pool_runtime(&trace->frames[count]) : NULL) ?: "sched_yield";
}

static bool is_interpreter(const struct code_address *code)
{
	const char *name = code->library ? strrchr(code->mapping->path, '/') : NULL;

	/* The name spares reading the symbols of every library. */
	return name && (g_str_has_prefix(name, "/libpython") || !strstr(name, ".so")) &&
	       library_address_of(code->library, "PyEval_SaveThread");
}

struct python_boundary runtime_python_boundary(const struct native_trace *trace)
{
	struct python_boundary boundary = { 0 };

	for (; boundary.frames < trace->count; boundary.frames++) {
		const struct code_address *code = &trace->frames[boundary.frames];

		if ((boundary.found = is_interpreter(code)))
			break;
		/* An attached probe is in no file. */
		boundary.hooked |= !*code->mapping->path || mapping_is_treadles(code->mapping);
	}
	boundary.direct = boundary.frames == runtime_libc_frames(trace);
	return boundary;
}
