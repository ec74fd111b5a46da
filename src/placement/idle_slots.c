#include "placement/idle_slots.h"

#include "base/text.h"
#include "base/units.h"
#include "linux/procfs.h"
#include "wire/thread_pattern.h"

enum {
	/* A thread is busy when it wanted a CPU for a fifth of the time, and idle below 1/20 of
	 * that. */
	BUSY_DIVISOR = 5,
	IDLE_DIVISOR = 20,
	DUTY_DIVISOR = 100, /* sampling takes at most this share of one CPU */
	POOLS_NAMED_MAX = 4,
};
static const uint64_t PERIOD_MIN = 100 * NS_PER_MS, PERIOD_MAX = NS_PER_S;
static const uint64_t BUSY_MIN = 80 * NS_PER_MS;

struct watched_thread {
	char name[BIND_NAME_MAX + 1];
	bool bound, is_main;
	uint64_t first_at, last_at; /* when it was first and last sampled */
	uint64_t first_ns, last_ns; /* its time on a CPU or waiting for one, until then */
};

struct idle_slots {
	struct bind_table *table;
	GHashTable *threads; /* by tid */
	uint64_t first_at, last_at, due;
};

struct idle_slots *idle_slots_create(struct bind_table *table)
{
	if (*table->patterns || table->per_process)
		return NULL;

	struct idle_slots *watch = g_new0(struct idle_slots, 1);
	watch->table = table;
	watch->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return watch;
}

void idle_slots_destroy(struct idle_slots *watch)
{
	if (watch)
		g_hash_table_unref(watch->threads);
	g_free(watch);
}

static void sample_thread(struct idle_slots *watch, int pid, int tid)
{
	struct watched_thread *thread = g_hash_table_lookup(watch->threads, GINT_TO_POINTER(tid));
	struct task_schedstat times;
	struct task_stat stat;

	if (!procfs_schedstat(pid, tid, &times) || !procfs_stat(pid, tid, &stat) || stat.ending)
		return;
	if (!thread) {
		thread = g_new0(struct watched_thread, 1);
		thread->first_ns = times.running_ns + times.queued_ns;
		thread->first_at = watch->last_at;
		thread->is_main = tid == pid;
		g_hash_table_insert(watch->threads, GINT_TO_POINTER(tid), thread);
	}
	g_strlcpy(thread->name, stat.name, sizeof(thread->name));
	thread->bound |= bind_find(watch->table, bind_owner(pid, tid)) != BIND_NO_SLOT;
	thread->last_at = watch->last_at;
	thread->last_ns = times.running_ns + times.queued_ns;
}

static void sample_process(struct idle_slots *watch, int pid)
{
	struct task_stat stat;

	/* Its schedulers are the right threads to bind, busy or not. */
	if (!procfs_stat(pid, pid, &stat) || bind_is_beam(stat.name))
		return;
	g_autoptr(GArray) tids = procfs_threads(pid);
	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		/* No option would bind the main thread of any other process. */
		if (tid != pid || pid == watch->table->root)
			sample_thread(watch, pid, tid);
	}
}

void idle_slots_sample(struct idle_slots *watch)
{
	uint64_t now = monotonic_ns();
	if (!watch || now < watch->due || !watch->table->bound)
		return;

	watch->first_at = watch->first_at ?: now;
	watch->last_at = now;
	uint64_t cost = thread_cpu_ns();
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	for (int slot = 0; slot < watch->table->reach; slot++) {
		int pid = bind_owner_pid(watch->table->slots[slot]);
		if (pid && g_hash_table_add(seen, GINT_TO_POINTER(pid)))
			sample_process(watch, pid);
	}
	cost = thread_cpu_ns() - cost;
	watch->due = now + MAX(CLAMP((now - watch->first_at) / 4, PERIOD_MIN, PERIOD_MAX),
	                       cost * DUTY_DIVISOR);
}

/* Adds the glob for a thread's pool, such as "worker-*", unless it is there. */
static void add_pool(GPtrArray *pools, const char *name)
{
	g_autofree char *pool = text_pool_name(name);

	if (!g_ptr_array_find_with_equal_func(pools, pool, g_str_equal, NULL))
		g_ptr_array_add(pools, g_steal_pointer(&pool));
}

static bool any_matches(const GPtrArray *pools, const char *name)
{
	for (guint i = 0; i < pools->len; i++)
		if (thread_pattern_matches(pools->pdata[i], name))
			return true;
	return false;
}

static void append_pools(GString *text, const GPtrArray *pools, const char *before)
{
	for (guint i = 0; i < MIN(pools->len, POOLS_NAMED_MAX); i++) {
		g_autofree char *quoted = g_shell_quote(pools->pdata[i]);
		g_string_append_printf(text, "%s%s", before, quoted);
	}
}

static char *word_warning(const GPtrArray *idle, const GPtrArray *busy_pools, bool main_is_busy)
{
	g_autoptr(GPtrArray) idle_pools = g_ptr_array_new_with_free_func(g_free);
	bool distinct = false;

	for (guint i = 0; i < idle->len; i++) {
		add_pool(idle_pools, idle->pdata[i]);
		distinct |= !any_matches(busy_pools, idle->pdata[i]);
	}
	GString *text = g_string_new("warning: idle threads hold CPUs while busy ones have none\n");
	g_string_append(text, "Idle and bound:");
	append_pools(text, idle_pools, " ");
	if (!distinct) {
		g_string_append(text, "\nThe busy threads have the same names, so --threads cannot "
		                      "choose them.\nName them, or leave the program unbound.");
		return g_string_free(text, FALSE);
	}
	g_string_append(text, main_is_busy ? "\nBind the busy ones with: --main"
	                                   : "\nBind the busy ones with:");
	append_pools(text, busy_pools, " --threads ");
	return g_string_free(text, FALSE);
}

char *idle_slots_judge(struct idle_slots *watch)
{
	if (!watch)
		return NULL;

	uint64_t span = watch->last_at - watch->first_at,
		 busy_ns = MAX(span / BUSY_DIVISOR, BUSY_MIN);
	g_autoptr(GPtrArray) idle = g_ptr_array_new();
	g_autoptr(GPtrArray) busy_pools = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GList) threads = g_hash_table_get_values(watch->threads);
	bool main_is_busy = false, busy_without_slot = false;

	for (const GList *each = threads; each; each = each->next) {
		struct watched_thread *thread = each->data;
		uint64_t used = thread->last_ns - thread->first_ns;
		if (used >= busy_ns && !thread->is_main)
			add_pool(busy_pools, thread->name);
		main_is_busy |= used >= busy_ns && thread->is_main;
		busy_without_slot |= used >= busy_ns && !thread->bound;
		/* A thread that was seen only briefly may have worked before or after. */
		bool lasted = thread->last_at - thread->first_at >= span / 2;
		if (thread->bound && lasted && used < busy_ns / IDLE_DIVISOR)
			g_ptr_array_add(idle, thread->name);
	}
	char *warning = idle->len && busy_without_slot
	                        ? word_warning(idle, busy_pools, main_is_busy)
	                        : NULL;
	g_hash_table_remove_all(watch->threads);
	watch->first_at = watch->last_at = 0;
	return warning;
}
