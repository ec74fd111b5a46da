#include "capture/task_ids.h"

#include "base/units.h"
#include "linux/procfs.h"

/* Sources are read at different moments, so one may still name a task that another has ended. */
#define GRACE (200 * NS_PER_MS)
/* No source is this far behind. */
#define FORGET_AFTER (10 * NS_PER_S)

enum {
	BIRTHS_KEPT = 1 << 12
};

struct member {
	uint32_t id;
	int pid;
	bool ended;
	uint64_t end;
};

struct departure {
	enum catalog_table table;
	uint32_t id;
	uint64_t time;
};

struct task_ids {
	struct catalog *catalog;
	GHashTable *processes, *threads; /* of struct member, by the kernel's id */
	GQueue newcomers;                /* of thread ids */
	GArray *departures;              /* oldest first */
	uint64_t swept;
	struct birth {
		int pid, tid;
		uint64_t time; /* when it was first heard of */
	} births[BIRTHS_KEPT];
	uint64_t born;
};

struct task_ids *task_ids_create(struct catalog *catalog)
{
	struct task_ids *task_ids = g_new0(struct task_ids, 1);

	task_ids->catalog = catalog;
	task_ids->processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	task_ids->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	task_ids->departures = g_array_new(false, false, sizeof(struct departure));
	return task_ids;
}

void task_ids_destroy(struct task_ids *task_ids)
{
	g_hash_table_unref(task_ids->processes);
	g_hash_table_unref(task_ids->threads);
	g_queue_clear(&task_ids->newcomers);
	g_array_unref(task_ids->departures);
	g_free(task_ids);
}

struct catalog *task_ids_catalog(const struct task_ids *task_ids)
{
	return task_ids->catalog;
}

static struct member *find(GHashTable *table, int key, uint64_t time)
{
	struct member *member = g_hash_table_lookup(table, GINT_TO_POINTER(key));

	return member && (!member->ended || time <= member->end + GRACE) ? member : NULL;
}

static uint32_t enrol(GHashTable *table, int key, int pid, uint32_t id)
{
	struct member member = { .id = id, .pid = pid };

	g_hash_table_insert(table, GINT_TO_POINTER(key), g_memdup2(&member, sizeof(member)));
	return id;
}

uint32_t task_ids_process(struct task_ids *task_ids, int pid, uint64_t time)
{
	const struct member *member = find(task_ids->processes, pid, time);
	if (member)
		return member->id;

	struct task_stat stat = { 0 };
	procfs_stat(pid, pid, &stat);
	struct process_entry entry = { pid, stat.parent_pid, .name = stat.name };
	return enrol(task_ids->processes, pid, pid,
	             catalog_add(task_ids->catalog, TABLE_PROCESS, &entry));
}

uint32_t task_ids_thread(struct task_ids *task_ids, int pid, int tid, uint64_t time)
{
	const struct member *member = find(task_ids->threads, tid, time);
	if (member && member->pid == pid)
		return member->id;

	struct task_stat stat = { 0 };
	procfs_stat(pid, tid, &stat);
	struct thread_entry entry = { task_ids_process(task_ids, pid, time), tid, "", stat.name };
	task_ids->births[task_ids->born++ % BIRTHS_KEPT] = (struct birth){ pid, tid, time };
	g_queue_push_tail(&task_ids->newcomers, GINT_TO_POINTER(tid));
	return enrol(task_ids->threads, tid, pid,
	             catalog_add(task_ids->catalog, TABLE_THREAD, &entry));
}

int task_ids_youngest(const struct task_ids *task_ids, int pid, uint64_t time, GHashTable *except)
{
	for (uint64_t i = task_ids->born; i-- && task_ids->born - i <= BIRTHS_KEPT;) {
		const struct birth *birth = &task_ids->births[i % BIRTHS_KEPT];
		void *key = GINT_TO_POINTER(birth->tid);
		if (birth->pid != pid || birth->time > time || g_hash_table_contains(except, key))
			continue;
		const struct member *member = g_hash_table_lookup(task_ids->threads, key);
		return member && (!member->ended || member->end >= time) ? birth->tid : 0;
	}
	return 0;
}

static gboolean is_long_gone(void *key, void *value, void *now)
{
	const struct member *member = value;

	return member->ended && member->end + FORGET_AFTER < *(const uint64_t *)now;
}

static void end(struct task_ids *task_ids, GHashTable *table, int key, uint64_t time)
{
	struct member *member = g_hash_table_lookup(table, GINT_TO_POINTER(key));

	if (member && !member->ended) {
		struct departure departure = { table == task_ids->threads ? TABLE_THREAD
			                                                  : TABLE_PROCESS,
			                       member->id, time };

		g_array_append_val(task_ids->departures, departure);
		member->ended = true;
		member->end = time;
	}
	if (time > task_ids->swept + FORGET_AFTER) {
		task_ids->swept = time;
		g_hash_table_foreach_remove(task_ids->processes, is_long_gone, &time);
		g_hash_table_foreach_remove(task_ids->threads, is_long_gone, &time);
	}
}

void task_ids_end_process(struct task_ids *task_ids, int pid, uint64_t time)
{
	end(task_ids, task_ids->processes, pid, time);
}

void task_ids_end_thread(struct task_ids *task_ids, int tid, uint64_t time)
{
	end(task_ids, task_ids->threads, tid, time);
}

void task_ids_reuse(struct task_ids *task_ids, int id)
{
	GHashTable *tables[] = { task_ids->processes, task_ids->threads };

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		const struct member *member = g_hash_table_lookup(tables[i], GINT_TO_POINTER(id));

		if (member && member->ended)
			g_hash_table_remove(tables[i], GINT_TO_POINTER(id));
	}
}

void task_ids_forget(struct task_ids *task_ids, uint64_t before)
{
	const struct departure *departures = (struct departure *)task_ids->departures->data;
	guint count = 0;

	for (; count < task_ids->departures->len && departures[count].time < before; count++)
		catalog_release(task_ids->catalog, departures[count].table, departures[count].id);
	g_array_remove_range(task_ids->departures, 0, count);
}

bool task_ids_next_newcomer(struct task_ids *task_ids, int *pid, int *tid)
{
	while (!g_queue_is_empty(&task_ids->newcomers)) {
		void *key = g_queue_pop_head(&task_ids->newcomers);
		const struct member *member = g_hash_table_lookup(task_ids->threads, key);

		if (member && !member->ended) {
			*pid = member->pid;
			*tid = GPOINTER_TO_INT(key);
			return true;
		}
	}
	return false;
}

void task_ids_name_thread(struct task_ids *task_ids, uint32_t thread, const char *name,
                          const char *os_name)
{
	struct thread_entry entry = *catalog_thread(task_ids->catalog, thread);
	g_autofree char *new_name = g_strdup(name ?: entry.name);
	g_autofree char *new_os_name = g_strdup(os_name ?: entry.os_name);

	if (!thread || (!strcmp(new_name, entry.name) && !strcmp(new_os_name, entry.os_name)))
		return;
	entry.name = new_name;
	entry.os_name = new_os_name;
	catalog_replace(task_ids->catalog, TABLE_THREAD, thread, &entry);

	struct process_entry process = *catalog_process(task_ids->catalog, entry.process);
	if (os_name && process.pid == entry.tid) {
		process.name = new_os_name;
		catalog_replace(task_ids->catalog, TABLE_PROCESS, entry.process, &process);
	}
}
