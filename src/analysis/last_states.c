#include "analysis/last_states.h"

#include "base/units.h"

/* A thread that was seen to run this near the end still does. */
#define LATELY (200 * NS_PER_MS)

struct last_states {
	GHashTable *threads; /* of notes, by id; only for threads with something to note */
	GHashTable *owners;  /* arrays of last_owner, by resource */
};

struct notes {
	struct span wait, gil_wait, hold; /* the latest of each that was cut short */
	uint32_t sample;
	bool has_run;
	uint64_t ran_at; /* by a sample, or a switch record that the end cut short */
};

void last_states_create(struct analysis *analysis)
{
	analysis->last_states = g_new(struct last_states, 1);
	*analysis->last_states = (struct last_states){
		g_hash_table_new_full(NULL, NULL, NULL, g_free),
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
	};
}

void last_states_destroy(struct analysis *analysis)
{
	g_hash_table_unref(analysis->last_states->threads);
	g_hash_table_unref(analysis->last_states->owners);
	g_free(analysis->last_states);
}

static struct notes *notes_of(struct analysis *analysis, uint32_t thread)
{
	GHashTable *threads = analysis->last_states->threads;
	struct notes *notes = g_hash_table_lookup(threads, GUINT_TO_POINTER(thread));

	if (!notes)
		g_hash_table_insert(threads, GUINT_TO_POINTER(thread),
		                    notes = g_new0(struct notes, 1));
	return notes;
}

static void add_owner(struct analysis *analysis, uint32_t resource, struct last_owner owner)
{
	GHashTable *all = analysis->last_states->owners;
	GArray *owners = g_hash_table_lookup(all, GUINT_TO_POINTER(resource));
	bool several = catalog_resource(analysis->catalog, resource)->kind == RESOURCE_POOL;

	if (!owners)
		g_hash_table_insert(all, GUINT_TO_POINTER(resource),
		                    owners = g_array_new(FALSE, FALSE, sizeof(owner)));
	for (guint i = owners->len; i--;)
		if (!several || g_array_index(owners, struct last_owner, i).thread == owner.thread)
			g_array_remove_index(owners, i);
	g_array_append_val(owners, owner);
}

static void note_running(struct analysis *analysis, uint32_t thread, uint64_t time)
{
	notes_of(analysis, thread)->has_run = true;
	notes_of(analysis, thread)->ran_at = time;
}

void last_states_span(struct analysis *analysis, const struct span *span)
{
	if (span->kind == SPAN_BLOCKED && (span->flags & (SPAN_OPEN | SPAN_INNER)) == SPAN_OPEN)
		notes_of(analysis, span->thread)->wait = *span;
	else if ((span->kind == SPAN_RUN || span->kind == SPAN_RUNNABLE) &&
	         !THREAD_FIGURES(span->thread)->ended)
		note_running(analysis, span->thread, span->end);
	else if (span->kind == SPAN_WAIT && span->end > span->start)
		notes_of(analysis, span->thread)->gil_wait = *span;
	else if (span->kind == SPAN_HOLD)
		notes_of(analysis, span->thread)->hold = *span;
	if (span->thread && (span->kind == SPAN_HOLD || span->kind == SPAN_TURN))
		add_owner(analysis, span->resource, (struct last_owner){ span->thread, 0 });
}

void last_states_event(struct analysis *analysis, const struct event *event)
{
	if (event->kind == EVENT_SAMPLE) {
		note_running(analysis, event->thread, event->time);
		notes_of(analysis, event->thread)->sample = event->value;
	} else if (event->kind == EVENT_OWNER) {
		add_owner(analysis, event->resource,
		          (struct last_owner){ event->thread, event->value });
	} else {
		g_hash_table_remove(analysis->last_states->owners,
		                    GUINT_TO_POINTER(event->resource));
	}
}

/* A gap or the window's start cuts a span too, but not where its GIL or the analysis ends. */
static bool reaches_end(const struct analysis *analysis, const struct span *span)
{
	return span->resource && span->resource < analysis->gils->len &&
	       span->end >= g_array_index(analysis->gils, struct gil_figures, span->resource).end;
}

static struct last_state state_of(const struct analysis *analysis, uint32_t thread)
{
	const struct notes *notes =
		g_hash_table_lookup(analysis->last_states->threads, GUINT_TO_POINTER(thread));
	struct last_state last = { .thread = thread, .state = STATE_UNKNOWN };

	if (!notes)
		return last;
	const struct span *wait = notes->wait.thread                        ? &notes->wait
	                          : reaches_end(analysis, &notes->gil_wait) ? &notes->gil_wait
	                                                                    : NULL;
	last.gil = reaches_end(analysis, &notes->hold) ? notes->hold.resource : 0;
	last.stack = wait ? wait->stack : notes->sample;
	if (last.gil || (notes->has_run && notes->ran_at + LATELY >= analysis->end))
		last.state = STATE_RUNNING;
	if (wait) {
		last.state = wait->kind == SPAN_WAIT ? STATE_GIL : wait->state;
		last.idle = wait->flags & SPAN_IDLE;
		last.resource = wait->resource;
		last.waited =
			wait->kind == SPAN_WAIT || wait->flags & SPAN_FOUND ? 0 : wait->weight;
	}
	return last;
}

static int compare_threads(gconstpointer a, gconstpointer b, gpointer catalog)
{
	const struct thread_entry *left = catalog_thread(catalog, ((struct last_state *)a)->thread);
	const struct thread_entry *right =
		catalog_thread(catalog, ((struct last_state *)b)->thread);

	if (left->process != right->process)
		return left->process < right->process ? -1 : 1;
	return (left->tid > right->tid) - (left->tid < right->tid);
}

/* A thread is not idle while others wait for something that it holds. */
static void unmark_owners(const struct analysis *analysis, GArray *list)
{
	g_autoptr(GHashTable) needed = g_hash_table_new(NULL, NULL);
	struct last_state *states = (struct last_state *)list->data;

	for (guint i = 0; i < list->len; i++) {
		const GArray *owners = last_states_owners(analysis, states[i].resource);
		for (guint each = 0; owners && !states[i].idle && each < owners->len; each++)
			g_hash_table_add(
				needed,
				GUINT_TO_POINTER(
					g_array_index(owners, struct last_owner, each).thread));
	}
	for (guint i = 0; i < list->len; i++)
		states[i].idle &=
			!g_hash_table_contains(needed, GUINT_TO_POINTER(states[i].thread));
}

/* A sampled wait is often still open when its thread ends in the ordinary way. */
static bool was_cut_off(const struct analysis *analysis, const struct last_state *last)
{
	return last->resource &&
	       (!(catalog_resource(analysis->catalog, last->resource)->flags & RESOURCE_SAMPLED) ||
	        (!last->idle && last->waited >= NS_PER_S));
}

GArray *last_states_list(const struct analysis *analysis)
{
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct last_state));

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread =
			&g_array_index(analysis->threads, struct thread_figures, id);
		struct last_state last = state_of(analysis, id);
		if (thread->seen && (!thread->ended || was_cut_off(analysis, &last)))
			g_array_append_val(list, last);
	}
	unmark_owners(analysis, list);
	g_array_sort_with_data(list, compare_threads, (gpointer)analysis->catalog);
	return list;
}

const GArray *last_states_owners(const struct analysis *analysis, uint32_t resource)
{
	return g_hash_table_lookup(analysis->last_states->owners, GUINT_TO_POINTER(resource));
}
