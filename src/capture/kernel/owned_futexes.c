#include "capture/kernel/owned_futexes.h"

#include "base/units.h"

#define KEPT_UNUSED (5 * NS_PER_S)

struct owned_futex {
	uint64_t address;
	uint32_t process, resource;
	enum resource_kind kind;
	unsigned waiters;
	bool owned;
	uint32_t owner;
	uint64_t seen_at; /* or, once it has ended, when it did */
};

struct owned_futexes {
	struct tasks *tasks;
	GHashTable *live;
	GQueue ended;
	uint64_t retire_at;
};

static guint hash(const void *futex)
{
	return g_int64_hash(&((const struct owned_futex *)futex)->address);
}

static gboolean equal(const void *a, const void *b)
{
	const struct owned_futex *left = a, *right = b;

	return left->address == right->address && left->process == right->process &&
	       left->kind == right->kind;
}

struct owned_futexes *owned_futexes_create(struct tasks *tasks)
{
	struct owned_futexes *table = g_new0(struct owned_futexes, 1);

	table->tasks = tasks;
	table->live = g_hash_table_new_full(hash, equal, g_free, NULL);
	return table;
}

void owned_futexes_destroy(struct owned_futexes *table)
{
	g_hash_table_unref(table->live);
	g_queue_clear_full(&table->ended, g_free);
	g_free(table);
}

struct owned_futex *owned_futex_enter(struct owned_futexes *table, const struct task *waiter,
                                      const struct blocked_call *call)
{
	struct owned_futex key = { call->address, waiter->process->id, .kind = call->kind };
	struct owned_futex *futex = g_hash_table_lookup(table->live, &key);

	/* Between two owners, a mutex does not look like one. */
	if (!futex && call->kind == RESOURCE_FUTEX) {
		key.kind = RESOURCE_MUTEX;
		futex = g_hash_table_lookup(table->live, &key);
	} else if (!futex && blocked_call_has_owner(call)) {
		key.resource = blocked_call_resource(call, task_ids_catalog(table->tasks->task_ids),
		                                     key.process, RESOURCE_SAMPLED);
		if (key.resource)
			g_hash_table_add(table->live, futex = g_memdup2(&key, sizeof(key)));
	}
	if (futex)
		futex->waiters++;
	return futex;
}

uint32_t owned_futex_resource(const struct owned_futex *futex)
{
	return futex->resource;
}

static void release(struct owned_futexes *table, struct owned_futex *futex, uint64_t now)
{
	if (futex->owned)
		tasks_emit_about(table->tasks, EVENT_WAKE, futex->owner, futex->resource, now, 0);
	futex->owned = false;
}

void owned_futex_repeat(struct owned_futexes *table, const struct owned_futex *futex, uint64_t now)
{
	if (futex->owned)
		tasks_emit_about(table->tasks, EVENT_OWNER, futex->owner, futex->resource, now, 0);
}

void owned_futex_seen(struct owned_futexes *table, struct owned_futex *futex, int owner,
                      uint64_t now)
{
	const struct task *task = owner > 0 ? task_find(table->tasks, owner) : NULL;
	uint32_t thread = task && !task->ended ? task->id : 0;

	futex->seen_at = now;
	if (!thread && owner != OWNER_GONE) {
		release(table, futex, now);
	} else {
		futex->owned = true;
		futex->owner = thread;
		owned_futex_repeat(table, futex, now);
	}
}

uint32_t owned_futex_leave(struct owned_futexes *table, struct owned_futex *futex, uint64_t now)
{
	uint32_t owner = futex->owned ? futex->owner : 0;

	/* While others wait, the looks at them say who has it. */
	if (!--futex->waiters)
		release(table, futex, now);
	futex->seen_at = now;
	return owner;
}

void owned_futexes_retire(struct owned_futexes *table, uint64_t now)
{
	GHashTableIter each;
	void *key;

	if (now < table->retire_at)
		return;
	table->retire_at = now + NS_PER_S;
	for (g_hash_table_iter_init(&each, table->live);
	     g_hash_table_iter_next(&each, &key, NULL);) {
		struct owned_futex *futex = key;

		if (futex->waiters || now < futex->seen_at + KEPT_UNUSED)
			continue;
		tasks_emit_about(table->tasks, EVENT_RESOURCE_END, 0, futex->resource, now, 0);
		futex->seen_at = now;
		g_hash_table_iter_steal(&each);
		g_queue_push_tail(&table->ended, futex);
	}
}

void owned_futexes_forget(struct owned_futexes *table, uint64_t before)
{
	for (struct owned_futex *futex;
	     (futex = g_queue_peek_head(&table->ended)) && futex->seen_at < before;) {
		catalog_release(task_ids_catalog(table->tasks->task_ids), TABLE_RESOURCE,
		                futex->resource);
		g_free(g_queue_pop_head(&table->ended));
	}
}
