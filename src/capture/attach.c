#include "capture/attach.h"

#include <string.h>
#include <unistd.h>

#include "capture/kernel/unprobed.h"
#include "capture/probe/inject.h"
#include "linux/procfs.h"
#include "process/attach/refusal.h"

/* In microseconds. */
enum {
	MILLISECOND = 1000,
	SEARCH_PERIOD = 250 * MILLISECOND,
	LONGEST_PAUSE = 30000 * MILLISECOND,
	STARTUP_PATIENCE = 2000 * MILLISECOND,
	/* A child of vfork lives in its parent's memory until its exec. */
	INFANCY = 30 * MILLISECOND,
	STARTUP_PAUSE = 10 * MILLISECOND,
	/* A busy probe sees that it should stop within one span of one-word items. */
	LEAVING_PAUSE = 5 * MILLISECOND,
	LEAVING_PAUSES = 4,
};

enum {
	MEMBERS_MAX = 4096,
	/* Searching takes at most one part in this many of the time. */
	SEARCH_SHARE = 500,
};

struct member {
	uint64_t start_ticks; /* tells it from a later process with its id */
	int64_t due, pause;   /* when to try it again, if it is not being recorded */
};

struct attach {
	int pid;
	struct session *session;
	struct catalog *catalog;
	struct injector injector;
	GHashTable *members; /* by pid; they stay members when their parent ends */
	int64_t search_due;
	uint64_t newest_pid;
	bool subscribed; /* to another treadle, which was there first */
};

static bool is_alive(int pid, const struct member *member)
{
	struct task_stat stat;
	return procfs_stat(pid, pid, &stat) && stat.start_ticks == member->start_ticks &&
	       (!stat.ending || stat.threads > 1);
}

static bool is_younger(const struct member *member, int64_t age)
{
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	int64_t uptime = now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000;
	return uptime - (int64_t)member->start_ticks * G_USEC_PER_SEC / sysconf(_SC_CLK_TCK) < age;
}

static int has_ended(void *pid, void *member, void *unused)
{
	return !is_alive(GPOINTER_TO_INT(pid), member);
}

static bool add_member(struct attach *attach, int pid)
{
	struct task_stat stat;
	if (pid == getpid() || g_hash_table_contains(attach->members, GINT_TO_POINTER(pid)) ||
	    !procfs_stat(pid, pid, &stat))
		return false;
	if (g_hash_table_size(attach->members) >= MEMBERS_MAX) {
		catalog_note(attach->catalog,
		             "The program has more than %d processes, and treadle did not attach "
		             "to the rest. Start it under treadle.",
		             MEMBERS_MAX);
		return false;
	}
	struct member member = { stat.start_ticks, 0, SEARCH_PERIOD / 2 };
	return g_hash_table_insert(attach->members, GINT_TO_POINTER(pid),
	                           g_memdup2(&member, sizeof(member)));
}

static void find_descendants(struct attach *attach)
{
	g_hash_table_foreach_remove(attach->members, has_ended, NULL);
	GList *parents = g_hash_table_get_keys(attach->members);
	for (; parents; parents = g_list_delete_link(parents, parents)) {
		int pid = GPOINTER_TO_INT(parents->data);
		g_autoptr(GArray) threads = procfs_threads(pid);
		for (unsigned i = 0; i < threads->len; i++) {
			g_autoptr(GArray) children =
				procfs_children(pid, g_array_index(threads, int, i));
			for (unsigned each = 0; each < children->len; each++) {
				int child = g_array_index(children, int, each);
				if (child != getpid() && add_member(attach, child))
					parents = g_list_insert(parents, GINT_TO_POINTER(child), 1);
			}
		}
	}
}

static enum injection inject(struct attach *attach, int pid, GError **error)
{
	enum injection injection = injector_start(&attach->injector, pid, error);
	if (injection == INJECTION_DONE)
		session_attached(attach->session, pid);
	if (injection == INJECTION_UNSUPPORTED)
		catalog_note(attach->catalog,
		             "Seen from outside only, with no GIL or Python lines: %s",
		             g_strdelimit((*error)->message, "\n", ' '));
	return injection;
}

/* A fork child reports by itself. One that has run another program needs the probe anew. */
static bool try_members(struct attach *attach, int64_t now, int skipped)
{
	GHashTableIter members;
	void *key, *value;
	bool any = false;
	for (g_hash_table_iter_init(&members, attach->members);
	     g_hash_table_iter_next(&members, &key, &value);) {
		struct member *member = value;
		int pid = GPOINTER_TO_INT(key);
		if (pid == skipped || now < member->due || is_younger(member, INFANCY) ||
		    session_records(attach->session, pid))
			continue;
		g_autoptr(GError) error = NULL;
		enum injection injection = inject(attach, pid, &error);
		any |= injection == INJECTION_DONE;
		member->pause = MIN(2 * member->pause, LONGEST_PAUSE);
		member->due = now + member->pause;
		if ((injection == INJECTION_REFUSED || injection == INJECTION_TAKEN) &&
		    is_alive(pid, member))
			catalog_note(attach->catalog, "Left out of the recording: %s",
			             g_strdelimit(error->message, "\n", ' '));
	}
	return any;
}

static bool may_become_python(int pid)
{
	g_autofree char *program = procfs_link(pid, "exe");
	g_autofree char *python = program ? unprobed_python_name(program) : NULL;
	return python || g_regex_match_simple("/((ba|da|z)?sh|env)$", program ?: "", 0, 0);
}

/* Every Python that was found reports to the treadle at `other_address`. */
static bool subscribe(struct attach *attach, GError **error)
{
	if (!session_may_subscribe(attach->session))
		return !*error;
	g_clear_error(error);
	attach->subscribed = true;
	return session_subscribe(attach->session, attach->injector.other_address, attach->pid,
	                         error);
}

/* The process may be a shell or a supervisor, or have been started just a moment ago. */
static bool start(struct attach *attach, GError **error)
{
	for (;; g_clear_error(error), g_usleep(STARTUP_PAUSE)) {
		enum injection injection = inject(attach, attach->pid, error);
		if (injection == INJECTION_REFUSED)
			return false;
		find_descendants(attach);
		if (injection == INJECTION_TAKEN)
			return subscribe(attach, error);
		if (try_members(attach, g_get_monotonic_time(), attach->pid) ||
		    injection == INJECTION_DONE)
			break;
		if (*attach->injector.other_address)
			return subscribe(attach, error);
		const struct member *first =
			g_hash_table_lookup(attach->members, GINT_TO_POINTER(attach->pid));
		/* Any Python that starts later is found by attach_step(). */
		if (!first || !is_younger(first, STARTUP_PATIENCE) ||
		    injection == INJECTION_UNSUPPORTED ||
		    (injection == INJECTION_NO_PYTHON && !may_become_python(attach->pid)))
			break;
	}
	g_clear_error(error);
	return true;
}

static void attach_free(struct attach *attach)
{
	injector_deinit(&attach->injector);
	g_hash_table_unref(attach->members);
	g_free(attach);
}

struct attach *attach_create(int pid, struct session *session, struct catalog *catalog,
                             GError **error)
{
	/* `top -H` and `ps -L` show the ids of threads. */
	int leader = (int)procfs_status(pid, "Tgid", 10);
	struct attach *attach = g_new(struct attach, 1);
	*attach = (struct attach){
		.pid = leader > 0 ? leader : pid,
		.session = session,
		.catalog = catalog,
		.members = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
	injector_init(&attach->injector, session);
	add_member(attach, attach->pid);
	if (!start(attach, error)) {
		attach_free(attach);
		return NULL;
	}
	if (!attach->subscribed)
		session_watch(session, attach->pid, false);
	return attach;
}

/* The last field of /proc/loadavg moves whenever a process or thread is created. */
static bool anything_started(struct attach *attach)
{
	char text[128];
	uint64_t before = attach->newest_pid;
	if (procfs_read(text, sizeof(text), "/proc/loadavg") && strrchr(text, ' '))
		attach->newest_pid = g_ascii_strtoull(strrchr(text, ' '), NULL, 10);
	return attach->newest_pid != before || !before;
}

static bool subscription_goes_on(struct attach *attach)
{
	g_hash_table_foreach_remove(attach->members, has_ended, NULL);
	if (g_hash_table_size(attach->members) && !session_is_subscribed(attach->session))
		catalog_note(
			attach->catalog,
			"The recording ended early. It came through another treadle, which stopped "
			"or could not send its events fast enough. Attach again.");
	return g_hash_table_size(attach->members) && session_is_subscribed(attach->session);
}

bool attach_step(struct attach *attach)
{
	int64_t now = g_get_monotonic_time();
	if (attach->subscribed)
		return subscription_goes_on(attach);
	if (now >= attach->search_due) {
		if (anything_started(attach))
			find_descendants(attach);
		int64_t spent = g_get_monotonic_time() - now;
		attach->search_due =
			now + CLAMP(SEARCH_SHARE * spent, SEARCH_PERIOD, 8 * SEARCH_PERIOD);
		try_members(attach, now, 0);
	}
	if (session_pythons(attach->session))
		return true;
	g_hash_table_foreach_remove(attach->members, has_ended, NULL);
	return g_hash_table_size(attach->members);
}

static int has_left(void *pid, void *member, void *injector)
{
	return !injector_is_in(injector, GPOINTER_TO_INT(pid));
}

static void make_leave(void *pid, void *member, void *injector)
{
	injector_stop(injector, GPOINTER_TO_INT(pid));
}

/* A probe leaves by itself at its next hook, so only an idle process has to be stopped for it. */
void attach_destroy(struct attach *attach)
{
	if (attach->subscribed)
		g_hash_table_remove_all(attach->members);
	find_descendants(attach);
	for (int i = 0; i < LEAVING_PAUSES && g_hash_table_size(attach->members); i++) {
		g_usleep(LEAVING_PAUSE);
		g_hash_table_foreach_remove(attach->members, has_left, &attach->injector);
	}
	g_hash_table_foreach(attach->members, make_leave, &attach->injector);
	attach_free(attach);
}
