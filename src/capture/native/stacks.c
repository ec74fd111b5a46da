#include "capture/native/stacks.h"

#include <inttypes.h>

#include "capture/stacks/source_lines.h"
#include "linux/remote_memory.h"

struct native_stacks {
	struct catalog *catalog;
	struct code_map *map;
	struct remote_memory *memory;
	struct read_plan plan;
	struct source_lines *source_lines;
	struct native_trace trace;
	int tid; /* the trace's */
};

struct native_stacks *native_stacks_create(struct catalog *catalog)
{
	struct native_stacks *stacks = g_new0(struct native_stacks, 1);

	stacks->catalog = catalog;
	stacks->map = code_map_create();
	stacks->memory = remote_memory_create();
	stacks->source_lines = source_lines_create();
	return stacks;
}

void native_stacks_destroy(struct native_stacks *stacks)
{
	code_map_destroy(stacks->map);
	remote_memory_destroy(stacks->memory);
	source_lines_destroy(stacks->source_lines);
	g_free(stacks);
}

const struct native_trace *native_trace_from(struct native_stacks *stacks, int pid,
                                             const struct unwind_start *start, uint64_t now)
{
	stacks->tid = start->tid;
	code_map_begin(stacks->map, pid, start->tid, now);
	unwind(stacks->map, start, &stacks->trace);
	return &stacks->trace;
}

const struct native_trace *native_trace_blocked(struct native_stacks *stacks, int pid, int tid,
                                                const struct task_syscall *call, uint64_t now)
{
	const struct unwind_start start = { call->program_counter, call->stack_pointer, 0,
		                            remote_memory_read,    stacks->memory,      tid };

	stacks->plan.count = 0;
	remote_memory_begin(stacks->memory, tid, &stacks->plan);
	return native_trace_from(stacks, pid, &start, now);
}

static bool has_any(const char *text, const char *const *parts, bool at_start)
{
	while (*parts && !(at_start ? g_str_has_prefix(text, *parts) : !!strstr(text, *parts)))
		parts++;
	return *parts;
}

static bool is_users_own(const char *library, const struct code_place *place)
{
	static const char *const system_folders[] = { "/usr/lib/", "/usr/lib64/", "/lib/",
		                                      "/lib64/", NULL };
	static const char *const runtimes[] = {
		"/site-packages/", "/dist-packages/", "/lib-dynload/",
		"/libc.so",        "/libc-2",         "/libm.so",
		"/libpthread",     "/ld-linux",       "/ld-musl",
		"/libstdc++",      "/libc++",         "/libgcc_s",
		"/libgomp",        "/libomp",         "/libiomp",
		"/libopenblas",    "/libffi",         "/libpython",
		"[vdso]",          "/beam.smp",       NULL,
	};
	static const char *const their_sources[] = { "/usr/include/", "/include/c++/", "/usr/lib/",
		                                     "/rustc/",       "/.cargo/",      "/go/src/",
		                                     "/usr/share/go", "/pkg/mod/",     NULL };
	static const char *const their_functions[] = { "std::",    "core::", "__gthread_",
		                                       "runtime.", "_start", NULL };

	return !(has_any(library, system_folders, true) && strstr(library, ".so")) &&
	       !has_any(library, runtimes, false) &&
	       !has_any(place->file ?: "", their_sources, false) &&
	       !has_any(place->function, their_functions, true);
}

uint32_t native_push(struct native_stacks *stacks, uint32_t caller, const struct frame_entry *frame)
{
	struct stack_entry entry = { caller, catalog_intern(stacks->catalog, TABLE_FRAME, frame) };

	return entry.frame ? catalog_intern(stacks->catalog, TABLE_STACK, &entry) : 0;
}

/* Code that is in no file. */
static uint32_t push_generated(struct native_stacks *stacks, uint32_t caller,
                               const struct code_address *code)
{
	return native_push(stacks, caller,
	                   &(struct frame_entry){ .flags = FRAME_NATIVE,
	                                          .file = *code->mapping->path
	                                                          ? code->mapping->path
	                                                          : "[generated code]" });
}

static const char *source_of(struct native_stacks *stacks, struct code_place *place)
{
	if (place->file && !place->source) {
		place->source = source_lines_get(stacks->source_lines, stacks->tid, place->file,
		                                 place->line)
		                        ?: g_strdup("");
		source_lines_forget(stacks->source_lines, stacks->tid);
	}
	return place->source;
}

/* `in_python`: a line of Python says more than a function with no line. */
static uint32_t push_places(struct native_stacks *stacks, uint32_t stack,
                            const struct code_address *code, bool in_python)
{
	GArray *places = library_places(code->library, code->in_library);
	char offset[24];

	for (guint i = 0; i < places->len; i++) {
		struct code_place *place = &g_array_index(places, struct code_place, i);
		bool own = is_users_own(code->mapping->path, place) && (place->file || !in_python);
		struct frame_entry frame = {
			.line = place->line,
			.flags = FRAME_NATIVE | (own ? FRAME_USER : 0),
			.file = place->file ?: code->mapping->path,
			.function = place->function,
			.source = own ? source_of(stacks, place) : NULL,
		};

		/* In a stripped program, this tells calls apart, and addr2line can look it up. */
		if (own && !*frame.function && code != stacks->trace.frames) {
			g_snprintf(offset, sizeof(offset), "0x%" PRIx64, code->in_library);
			frame.function = offset;
		}
		stack = native_push(stacks, stack, &frame);
	}
	return stack;
}

uint32_t native_stack(struct native_stacks *stacks, unsigned count, uint32_t caller)
{
	uint32_t stack = caller;

	while (count--) {
		const struct code_address *code = &stacks->trace.frames[count];

		/* The program would not have these frames without treadle. */
		if (mapping_is_treadles(code->mapping))
			continue;
		stack = code->library ? push_places(stacks, stack, code, caller)
		                      : push_generated(stacks, stack, code);
	}
	return stack;
}

struct code_map *native_code_map(struct native_stacks *stacks)
{
	return stacks->map;
}

const char *native_variable(struct native_stacks *stacks, uint64_t address)
{
	return code_map_variable(stacks->map, address);
}

uint32_t native_function(struct native_stacks *stacks, int pid, int tid, uint64_t address,
                         uint64_t now)
{
	code_map_begin(stacks->map, pid, tid, now);

	struct code_address code = code_map_find(stacks->map, address);
	if (!code.mapping && code_map_refresh(stacks->map))
		code = code_map_find(stacks->map, address);
	if (!code.mapping || !code.library)
		return 0;

	struct frame_entry frame = { .flags = FRAME_NATIVE,
		                     .file = code.mapping->path,
		                     .function = library_symbol(code.library, code.in_library) };
	return catalog_intern(stacks->catalog, TABLE_FRAME, &frame);
}
