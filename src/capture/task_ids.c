#include "capture/task_ids.h"

#include "linux/procfs.h"
#include "base/units.h"

/* Sources are read at different moments, so one may still name a task that another has ended. */
#define GRACE (200 * NS_PER_MS)
/* No source is this far behind. */
#define FORGET_AFTER (10 * NS_PER_S)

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

struct roster {
	struct catalog *catalog;
	GHashTable *processes, *threads; /* of struct member, by the kernel's id */
	GQueue newcomers;                /* of thread ids */
	GArray *departures;              /* oldest first */
	uint64_t swept;
};

struct roster *roster_create(struct catalog *catalog)
{
	struct roster *roster = g_new0(struct roster, 1);

	roster->catalog = catalog;
	roster->processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	roster->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	roster->departures = g_array_new(false, false, sizeof(struct departure));
	return roster;
}

void roster_destroy(struct roster *roster)
{
	g_hash_table_unref(roster->processes);
	g_hash_table_unref(roster->threads);
	g_queue_clear(&roster->newcomers);
	g_array_unref(roster->departures);
	g_free(roster);
}

struct catalog *roster_catalog(const struct roster *roster)
{
	return roster->catalog;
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

uint32_t roster_process(struct roster *roster, int pid, uint64_t time)
{
	const struct member *member = find(roster->processes, pid, time);
	if (member)
		return member->id;

	struct task_stat stat = { 0 };
	procfs_stat(pid, pid, &stat);
	struct process_entry entry = { pid, stat.parent_pid, stat.name };
	return enrol(roster->processes, pid, pid,
	             catalog_add(roster->catalog, TABLE_PROCESS, &entry));
}

uint32_t roster_thread(struct roster *roster, int pid, int tid, uint64_t time)
{
	const struct member *member = find(roster->threads, tid, time);
	if (member && member->pid == pid)
		return member->id;

	struct task_stat stat = { 0 };
	procfs_stat(pid, tid, &stat);
	struct thread_entry entry = { roster_process(roster, pid, time), tid, "", stat.name };
	g_queue_push_tail(&roster->newcomers, GINT_TO_POINTER(tid));
	return enrol(roster->threads, tid, pid, catalog_add(roster->catalog, TABLE_THREAD, &entry));
}

static gboolean is_long_gone(void *key, void *value, void *now)
{
	const struct member *member = value;

	return member->ended && member->end + FORGET_AFTER < *(const uint64_t *)now;
}

static void end(struct roster *roster, GHashTable *table, int key, uint64_t time)
{
	struct member *member = g_hash_table_lookup(table, GINT_TO_POINTER(key));

	if (member && !member->ended) {
		struct departure departure = { table == roster->threads ? TABLE_THREAD
			                                                : TABLE_PROCESS,
			                       member->id, time };

		g_array_append_val(roster->departures, departure);
		member->ended = true;
		member->end = time;
	}
	if (time > roster->swept + FORGET_AFTER) {
		roster->swept = time;
		g_hash_table_foreach_remove(roster->processes, is_long_gone, &time);
		g_hash_table_foreach_remove(roster->threads, is_long_gone, &time);
	}
}

void roster_end_process(struct roster *roster, int pid, uint64_t time)
{
	end(roster, roster->processes, pid, time);
}

void roster_end_thread(struct roster *roster, int tid, uint64_t time)
{
	end(roster, roster->threads, tid, time);
}

void roster_reuse(struct roster *roster, int id)
{
	GHashTable *tables[] = { roster->processes, roster->threads };

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		const struct member *member = g_hash_table_lookup(tables[i], GINT_TO_POINTER(id));

		if (member && member->ended)
			g_hash_table_remove(tables[i], GINT_TO_POINTER(id));
	}
}

void roster_forget(struct roster *roster, uint64_t before)
{
	const struct departure *departures = (struct departure *)roster->departures->data;
	guint count = 0;

	for (; count < roster->departures->len && departures[count].time < before; count++)
		catalog_release(roster->catalog, departures[count].table, departures[count].id);
	g_array_remove_range(roster->departures, 0, count);
}

bool roster_next_newcomer(struct roster *roster, int *pid, int *tid)
{
	while (!g_queue_is_empty(&roster->newcomers)) {
		void *key = g_queue_pop_head(&roster->newcomers);
		const struct member *member = g_hash_table_lookup(roster->threads, key);

		if (member && !member->ended) {
			*pid = member->pid;
			*tid = GPOINTER_TO_INT(key);
			return true;
		}
	}
	return false;
}

void roster_name_thread(struct roster *roster, uint32_t thread, const char *name,
                        const char *os_name)
{
	struct thread_entry entry = *catalog_thread(roster->catalog, thread);
	g_autofree char *new_name = g_strdup(name ?: entry.name);
	g_autofree char *new_os_name = g_strdup(os_name ?: entry.os_name);

	if (!thread || (!strcmp(new_name, entry.name) && !strcmp(new_os_name, entry.os_name)))
		return;
	entry.name = new_name;
	entry.os_name = new_os_name;
	catalog_replace(roster->catalog, TABLE_THREAD, thread, &entry);

	struct process_entry process = *catalog_process(roster->catalog, entry.process);
	if (os_name && process.pid == entry.tid) {
		process.name = new_os_name;
		catalog_replace(roster->catalog, TABLE_PROCESS, entry.process, &process);
	}
}
