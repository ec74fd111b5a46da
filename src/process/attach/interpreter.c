#include "process/attach/interpreter.h"

#include <string.h>

#include "linux/procfs.h"
#include "linux/remote_memory.h"
#include "process/attach/refusal.h"
#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/runtime.h"

enum {
	/* Where a pthread_t's structure holds the thread's id. */
	GLIBC_TID = 0x2d0,
	MUSL_TID = 0x30,
	COPIES_MAX = 4,
};

GArray *interpreter_libraries(const GArray *objects, enum linkage *linkage)
{
	static const char *const names[] = { "libc.so", "libc-2.",  "libpthread", "libdl.",
		                             "libdl-",  "ld-musl-", "libc.musl-" };
	GArray *libraries = g_array_new(false, false, sizeof(struct object));
	*linkage = LINKAGE_MUSL;
	for (unsigned i = 0; i < objects->len; i++) {
		const struct object *object = &g_array_index(objects, struct object, i);
		for (size_t each = 0; each < G_N_ELEMENTS(names); each++) {
			if (!g_str_has_prefix(strrchr(object->path, '/') + 1, names[each]))
				continue;
			g_array_append_val(libraries, *object);
		}
	}
	if (objects_symbol(libraries, "gnu_get_libc_version").address)
		*linkage = LINKAGE_GLIBC;
	return libraries;
}

/* Before 3.11 the version is not exported, but each one brought a function. 0 is older still. */
static unsigned minor_version(const struct object *python)
{
	uint64_t version = object_symbol(python, "Py_Version").address;
	if (version)
		return process_word(python->process, version) >> 16 & 0xff;
	return object_symbol(python, "PyGC_Enable").address       ? 10
	       : object_symbol(python, "PyFrame_GetBack").address ? 9
	       : object_symbol(python, "PyConfig_Clear").address  ? 8
	                                                          : 0;
}

static const struct cpy_layout *layout_of(const struct object *python)
{
	return cpy_layout_find(3, minor_version(python),
	                       object_symbol(python, "_Py_DecRefShared").address);
}

static int pthread_tid(enum linkage linkage)
{
	return linkage == LINKAGE_MUSL ? MUSL_TID : GLIBC_TID;
}

bool interpreter_find(const struct remote_process *process, struct interpreter *interpreter)
{
	g_autoptr(GArray) objects = objects_list(process);
	enum linkage linkage;
	g_array_unref(interpreter_libraries(objects, &linkage));
	for (unsigned i = 0; i < objects->len; i++) {
		const struct object *python = &g_array_index(objects, struct object, i);
		uint64_t runtime = object_symbol(python, "_PyRuntime").address;
		const struct cpy_layout *layout = runtime ? layout_of(python) : NULL;
		/* Some builds carry a second copy, which never starts. */
		if (layout && process_word(process, runtime + layout->runtime_interpreters)) {
			*interpreter =
				(struct interpreter){ layout, runtime, pthread_tid(linkage) };
			return true;
		}
	}
	return false;
}

static void add_slot(void *context, size_t hook, uint64_t address)
{
	struct attach_request *request = context;
	if (request->slot_count == ATTACH_SLOTS)
		return;
	unsigned at = request->slot_count++;
	for (; at && request->slots[at - 1].hook > hook; at--)
		request->slots[at] = request->slots[at - 1];
	request->slots[at] = (struct attach_slot){ .address = address, .hook = hook };
}

static bool find_slots(const struct object *python, struct attach_request *request)
{
	static const char *const names[HOOK_COUNT] = { HOOK_NAMES };
	unsigned found = 0;
	object_each_slot(python, names, GIL_HOOK_COUNT, add_slot, request);
	for (unsigned i = 0; i < request->slot_count; i++) {
		struct attach_slot *slot = &request->slots[i];
		if (!object_holds(python, slot->address))
			return false;
		slot->protection = mapping_at(python->process->mappings, slot->address)->protection;
		found |= 1U << slot->hook;
	}
	return found == (1U << GIL_HOOK_COUNT) - 1;
}

/* The runtime lies in zeroed memory past the file's end, in some builds. */
static void find_extent(const struct object *python, struct symbol runtime,
                        struct attach_request *request)
{
	const GArray *mappings = python->process->mappings;
	request->bias = python->bias;
	request->dynamic = python->dynamic;
	request->start = UINT64_MAX;
	request->end = runtime.address + runtime.size;
	for (unsigned i = 0; i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		if (!strcmp(mapping->path, python->path) && mapping->start >= python->bias &&
		    mapping->start <= python->dynamic)
			request->start = MIN(request->start, mapping->start);
	}
	request->end =
		MAX(request->end, mapping_at(python->process->mappings, python->dynamic)->end);
}

GHashTable *interpreter_thread_ids(int pid)
{
	GHashTable *ids = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) threads = procfs_threads(pid);
	bool nested = procfs_own_id(pid) != pid;
	for (unsigned i = 0; i < threads->len; i++) {
		int tid = g_array_index(threads, int, i);
		g_hash_table_insert(ids, GINT_TO_POINTER(nested ? procfs_own_id(tid) : tid),
		                    GINT_TO_POINTER(tid));
	}
	return ids;
}

static void find_threads(const struct remote_process *process, const struct cpy *python,
                         enum linkage linkage, uint64_t interpreter, struct attach_request *request)
{
	g_autoptr(GHashTable) ids = interpreter_thread_ids(process->pid);
	struct cpy_thread threads[ATTACH_THREADS];
	int count = cpy_threads(python, interpreter, threads, ATTACH_THREADS);
	/* The oldest state first: one that is not yet started bears its creator's id. */
	while (count--) {
		struct attach_thread thread = { .state = threads[count].state };
		uint64_t id = threads[count].pthread + pthread_tid(linkage);
		char name[CPY_NAME_MAX];
		if (!process_read(process, id, &thread.tid, sizeof(thread.tid)) ||
		    !g_hash_table_remove(ids, GINT_TO_POINTER(thread.tid)))
			continue;
		if (cpy_thread_name(python, thread.state, name) &&
		    strlen(name) < sizeof(thread.name))
			g_strlcpy(thread.name, name, sizeof(thread.name));
		request->threads[request->thread_count++] = thread;
	}
}

static bool find_gils(const struct remote_process *process, const struct cpy_layout *layout,
                      enum linkage linkage, struct symbol runtime, struct attach_request *request)
{
	struct remote_memory *remote_memory = remote_memory_create();
	struct read_plan plan = { 0 };
	const struct cpy python = { layout, remote_memory_read, remote_memory };
	struct cpy_interpreter interpreters[ATTACH_GILS];
	remote_memory_begin(remote_memory, process->pid, &plan);
	int count = cpy_interpreters(&python, runtime.address, interpreters, ATTACH_GILS);

	/* The main interpreter comes last, and its GIL is part of the runtime. */
	bool found = count > 0 && interpreters[count - 1].gil - runtime.address < runtime.size;
	if (found) {
		request->collecting = interpreters[count - 1].collecting;
		find_threads(process, &python, linkage, interpreters[count - 1].address, request);
		while (count--) {
			if (interpreters[count].gil)
				request->gils[request->gil_count++] = interpreters[count].gil;
		}
	}
	remote_memory_destroy(remote_memory);
	return found;
}

static enum survey survey_object(const struct object *python, enum linkage linkage,
                                 struct attach_request *request)
{
	if (!object_symbol(python, "PyEval_SaveThread").address)
		return SURVEY_NO_PYTHON;
	struct symbol runtime = object_symbol(python, "_PyRuntime");
	const struct cpy_layout *layout = layout_of(python);
	request->slot_count = request->gil_count = request->thread_count = 0;
	if (!runtime.address || !layout || !find_slots(python, request))
		return SURVEY_UNSUPPORTED;
	find_extent(python, runtime, request);
	return find_gils(python->process, layout, linkage, runtime, request) ? SURVEY_FOUND
	                                                                     : SURVEY_STARTING;
}

enum survey interpreter_survey(const struct remote_process *process, const GArray *objects,
                               enum linkage linkage, struct attach_request *request, GError **error)
{
	/* Some builds carry a second copy, which never starts. */
	enum survey best = SURVEY_NO_PYTHON;
	for (unsigned i = 0, copies = 0; i < objects->len && copies < COPIES_MAX; i++) {
		enum survey survey =
			survey_object(&g_array_index(objects, struct object, i), linkage, request);
		if (survey == SURVEY_FOUND)
			return survey;
		copies += survey != SURVEY_NO_PYTHON;
		best = MAX(best, survey);
	}

	int pid = process->pid;
	if (best == SURVEY_STARTING)
		(void)refuse(error, pid,
		             "its Python is not running\nTry again once it has started.");
	else if (best == SURVEY_UNSUPPORTED)
		(void)refuse(error, pid,
		             "its Python is not one of CPython 3.8 to 3.15\n" START_IT_INSTEAD);
	return best;
}
