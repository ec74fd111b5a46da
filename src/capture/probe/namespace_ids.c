#include "capture/probe/namespace_ids.h"

#include "linux/procfs.h"

/* Fewer than the ids that a namespace hands out before it uses them again. */
enum {
	REMEMBERED = 1 << 14
};

struct namespace_ids {
	int pid;
	GHashTable *by_pid;
	unsigned users;
	const struct thread_birth *births;
	GHashTable *ours; /* by the process's own id */
	GHashTable *matched;
	GQueue order; /* of its own ids, oldest first */
};

static int known(const struct namespace_ids *ids, int own_tid)
{
	return GPOINTER_TO_INT(g_hash_table_lookup(ids->ours, GINT_TO_POINTER(own_tid)));
}

static void match(struct namespace_ids *ids, int own_tid, int tid)
{
	if (ids->order.length == REMEMBERED) {
		void *oldest = g_queue_pop_head(&ids->order);
		g_hash_table_remove(ids->matched, g_hash_table_lookup(ids->ours, oldest));
		g_hash_table_remove(ids->ours, oldest);
	}
	g_hash_table_insert(ids->ours, GINT_TO_POINTER(own_tid), GINT_TO_POINTER(tid));
	g_hash_table_add(ids->matched, GINT_TO_POINTER(tid));
	g_queue_push_tail(&ids->order, GINT_TO_POINTER(own_tid));
}

struct namespace_ids *namespace_ids_open(GHashTable *by_pid, int pid, int own_pid)
{
	struct namespace_ids *ids = g_hash_table_lookup(by_pid, GINT_TO_POINTER(pid));

	if (!ids) {
		ids = g_new(struct namespace_ids, 1);
		*ids = (struct namespace_ids){ .pid = pid,
			                       .by_pid = by_pid,
			                       .ours = g_hash_table_new(NULL, NULL),
			                       .matched = g_hash_table_new(NULL, NULL) };
		g_hash_table_insert(by_pid, GINT_TO_POINTER(pid), ids);
		match(ids, own_pid, pid);
	}
	ids->users++;
	return ids;
}

void namespace_ids_close(struct namespace_ids *ids)
{
	if (--ids->users)
		return;
	g_hash_table_remove(ids->by_pid, GINT_TO_POINTER(ids->pid));
	g_hash_table_unref(ids->ours);
	g_hash_table_unref(ids->matched);
	g_queue_clear(&ids->order);
	g_free(ids);
}

void namespace_ids_follow(struct namespace_ids *ids, const struct thread_birth *from,
                          const struct thread_birth *to)
{
	if (ids->births == from)
		ids->births = to;
}

static void match_the_living(struct namespace_ids *ids)
{
	g_autoptr(GArray) threads = procfs_threads(ids->pid);

	for (guint i = 0; i < threads->len; i++) {
		int tid = g_array_index(threads, int, i);
		if (g_hash_table_contains(ids->matched, GINT_TO_POINTER(tid)))
			continue;
		/* For a thread that has just ended, this gives 0 or the same id. */
		int own_tid = procfs_own_id(tid);
		if (own_tid > 0 && (own_tid != tid || procfs_status(tid, "Pid", 10) == tid))
			match(ids, own_tid, tid);
	}
}

/* On the probes' clock; 0 when the probe has not noted it. */
static uint64_t just_after_birth(const struct namespace_ids *ids, int own_tid)
{
	const volatile struct thread_birth *birth =
		ids->births ? &ids->births[(unsigned)own_tid % WAIT_BIRTHS] : NULL;

	return birth && birth->tid == own_tid ? birth->time : 0;
}

bool namespace_ids_is_unborn(const struct namespace_ids *ids, const struct clock *clock,
                             int own_tid)
{
	return clock_is_later(clock, just_after_birth(ids, own_tid));
}

int namespace_ids_translate(struct namespace_ids *ids, const struct task_ids *task_ids,
                            const struct clock *clock, int own_tid, uint64_t time)
{
	if (!known(ids, own_tid))
		match_the_living(ids);
	if (!known(ids, own_tid)) {
		uint64_t born = just_after_birth(ids, own_tid);
		int tid = task_ids_youngest(task_ids, ids->pid,
		                            born ? clock_convert(clock, born) : time, ids->matched);
		match(ids, own_tid, tid ?: own_tid);
	}
	return known(ids, own_tid);
}
