#include "capture/kernel/unprobed.h"

#include "base/units.h"
#include "capture/kernel/tasks.h"
#include "linux/fatal_calls.h"
#include "process/preload.h"

#define LOOK_EVERY (10 * NS_PER_MS)
#define LONGEST_PAUSE (10 * NS_PER_S)
/* A probe has long made itself known by then, one that treadle attached included. */
#define GRACE (2 * NS_PER_S)
/* A Python that has computed this long, or gone to sleep, has made its GIL. */
#define STARTED (50 * NS_PER_MS)

enum {
	LOOKS_MAX = 8
};

struct suspect {
	struct task_group process; /* a copy, as the process may end first */
	uint64_t since;
	char *note;
};

struct unprobed {
	struct tasks *tasks;
	GArray *suspects; /* oldest first */
	uint64_t look_at;
};

static void suspect_clear(void *suspect)
{
	g_free(((struct suspect *)suspect)->note);
}

struct unprobed *unprobed_create(struct tasks *tasks)
{
	struct unprobed *unprobed = g_new0(struct unprobed, 1);

	unprobed->tasks = tasks;
	unprobed->suspects = g_array_new(false, false, sizeof(struct suspect));
	g_array_set_clear_func(unprobed->suspects, suspect_clear);
	return unprobed;
}

void unprobed_destroy(struct unprobed *unprobed)
{
	g_array_unref(unprobed->suspects);
	g_free(unprobed);
}

static bool file_holds(int pid, const char *name, const char *words)
{
	size_t size;
	g_autofree char *text = procfs_file(pid, name, &size);

	return text && memmem(text, size, words, strlen(words));
}

static const char *linkage_obstacle(enum linkage linkage)
{
	switch (linkage) {
	case LINKAGE_STATIC:
		return "it is linked statically, so no library can be loaded into it. Use a "
		       "dynamically linked Python";
	case LINKAGE_PRIVILEGED:
		return "it runs with other rights than treadle's, so treadle's library is kept "
		       "out. Run treadle as that user, or as root";
	case LINKAGE_FOREIGN:
		return "it is built for another processor or word size. Use a treadle built for "
		       "the same";
	default:
		return NULL;
	}
}

char *unprobed_python_name(const char *path)
{
	g_autofree char *name = g_path_get_basename(path);

	return g_regex_match_simple("^python([23][0-9.]*[a-z]{0,2})?$", name, 0, 0)
	               ? g_steal_pointer(&name)
	               : NULL;
}

const char *unprobed_obstacle(const char *path, const char *python)
{
	char *rest;
	long major = strtol(python ? python + strlen("python") : "", &rest, 10);

	if (major == 2 || (major == 3 && *rest == '.' && strtol(rest + 1, NULL, 10) < 7))
		return "treadle sees the GIL of CPython 3.7 and later. Run the program on a newer "
		       "Python";
	return linkage_obstacle(program_linkage(path));
}

/* For a Python that could carry a probe. NULL while it may still be starting. */
static const char *running_obstacle(const struct task *task, const struct task_stat *stat)
{
	if (task->old || seccomp_probe_obstacle())
		return NULL;

	bool asked = file_holds(task->tid, "environ", "libtreadle-probe");
	g_autofree char *maps = procfs_file(task->tid, "maps", NULL);
	/*
	 * The loader maps the C library after the probe, so before that nothing is known. The stack
	 * comes last, and is missing if an exec or exit cut the reading short.
	 */
	if (!maps || !strstr(maps, "libc") || !strstr(maps, "[stack]"))
		return NULL;
	if (!asked && !strstr(maps, "libtreadle-probe"))
		return "it was started without treadle's LD_PRELOAD, as after `env -i` or `sudo`. "
		       "Put `treadle record --` directly before that command, or attach to it "
		       "with -p";
	if (stat->state != 'S' && task->counts.cpu_ns < STARTED)
		return NULL;
	return "its probe did not reach treadle. The program must be able to read treadle's "
	       "library, have two descriptors free, share treadle's network namespace, and have no "
	       "seccomp filter against the probe's calls, such as memfd_create and connect";
}

static void look(struct unprobed *unprobed, struct task_group *process, uint64_t now)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", process->pid);
	g_autofree char *target = g_file_read_link(link, NULL);
	const char *known =
		catalog_process(task_ids_catalog(unprobed->tasks->task_ids), process->id)->name;
	g_autofree char *name = unprobed_python_name(target ?: known);
	struct task_stat stat;
	const struct task *task = task_find(unprobed->tasks, process->pid);

	if (!name || !task || !procfs_stat(process->pid, process->pid, &stat) || stat.ending)
		return;

	const char *cause = !target ? linkage_obstacle(LINKAGE_PRIVILEGED) : unprobed_obstacle(link, name) ?: running_obstacle(task, &stat);
	/* A Python's child may have become another program while it was looked at. */
	g_autofree char *target_now = g_file_read_link(link, NULL);
	if (cause && !g_strcmp0(target, target_now)) {
		struct suspect suspect = { *process, now,
			                   g_strdup_printf("The GIL of %s was not recorded: %s.",
			                                   name, cause) };

		g_array_append_val(unprobed->suspects, suspect);
		process->judged = true;
	} else if (!task->old && now < process->seen + GRACE) {
		/* A Python that is still starting may be gone before the usual pause is over. */
		process->judge_at = now + LOOK_EVERY;
	}
}

static void look_around(struct unprobed *unprobed, uint64_t now)
{
	GHashTableIter each;
	void *value;

	g_hash_table_iter_init(&each, unprobed->tasks->processes);
	for (int looks = 0; looks < LOOKS_MAX && g_hash_table_iter_next(&each, NULL, &value);) {
		struct task_group *process = value;

		if (process->judged || process->has_gil || !process->running ||
		    now < process->judge_at)
			continue;
		/* Any process may yet become a Python by exec, but that grows less likely. */
		process->judge_at = now + MIN((now - process->seen) / 2, LONGEST_PAUSE);
		if (!process_has_gil(unprobed->tasks, process))
			look(unprobed, process, now);
		looks++;
	}
}

void unprobed_poll(struct unprobed *unprobed, uint64_t now, bool last)
{
	if (now >= unprobed->look_at && !last) {
		unprobed->look_at = now + LOOK_EVERY;
		look_around(unprobed, now);
	}
	while (unprobed->suspects->len) {
		struct suspect *suspect = &g_array_index(unprobed->suspects, struct suspect, 0);

		if (!last && now < suspect->since + GRACE)
			break;
		if (!process_has_gil(unprobed->tasks, &suspect->process))
			catalog_note(task_ids_catalog(unprobed->tasks->task_ids), "%s",
			             suspect->note);
		g_array_remove_index(unprobed->suspects, 0);
	}
}
