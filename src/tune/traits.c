#include "tune/traits.h"

#include "base/array.h"
#include "linux/procfs.h"
#include "trace/reader.h"
#include "wire/bind.h"

enum {
	DEPTH_MAX = 64
};

static void add_file(struct traits *traits, const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	bool is_library = g_str_has_prefix(name, "lib");

	/* Wheels carry renamed copies, such as libscipy_openblas64_-56d6093b.so. */
	traits->openblas |= is_library && strstr(name, "openblas");
	traits->mkl |= g_str_has_prefix(name, "libmkl_");
	traits->openmp |= g_str_has_prefix(name, "libgomp") || g_str_has_prefix(name, "libomp") ||
	                  g_str_has_prefix(name, "libiomp");
	traits->maps_python |= g_str_has_prefix(name + (is_library ? strlen("lib") : 0), "python3");
	traits->beam |= bind_is_beam(name);
}

static void add_process(struct traits *traits, int pid, int depth)
{
	g_autoptr(GArray) maps = procfs_maps(pid);
	g_autoptr(GArray) tids = procfs_threads(pid);

	for (guint i = 0; i < maps->len; i++)
		add_file(traits, g_array_index(maps, struct mapping, i).path);
	for (guint i = 0; i < tids->len && depth < DEPTH_MAX; i++) {
		g_autoptr(GArray) children = procfs_children(pid, g_array_index(tids, int, i));
		for (guint child = 0; child < children->len; child++)
			add_process(traits, g_array_index(children, int, child), depth + 1);
	}
}

void traits_add_processes(struct traits *traits, int pid)
{
	add_process(traits, pid, 0);
}

void traits_add_trace(struct traits *traits, const char *path)
{
	g_autoptr(trace_t) trace = trace_open(path, NULL);
	if (!trace)
		return;

	const struct catalog *catalog = trace_catalog(trace);
	for (uint32_t id = 1; id < catalog_size(catalog, TABLE_RESOURCE); id++) {
		bool off = catalog_resource(catalog, id)->flags & GIL_OFF;
		traits->gil_on |= catalog_is_gil(catalog, id) && !off;
		traits->gil_off |= catalog_is_gil(catalog, id) && off;
	}

	g_autoptr(GArray) schedulers = id_array_new(int); /* by process */
	for (uint32_t id = 1; id < catalog_size(catalog, TABLE_THREAD); id++) {
		const struct thread_entry *thread = catalog_thread(catalog, id);
		if (!bind_name_matches(BIND_SCHEDULER_PATTERNS, thread->os_name))
			continue;
		int count = ++*id_array_at(schedulers, int, thread->process);
		traits->schedulers = MAX(traits->schedulers, count);
	}
}
