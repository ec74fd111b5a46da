#include "analysis/last_states.h"
#include "output/dump/dump.h"
#include "output/text/json_parts.h"

static json_t *owner_json(const struct catalog *catalog, const struct last_owner *owner)
{
	const struct thread_entry *thread = catalog_thread(catalog, owner->thread);

	return json_pack("{ss sI sI so}", "name", catalog_thread_name(catalog, owner->thread),
	                 "pid", (json_int_t)catalog_process(catalog, thread->process)->pid, "tid",
	                 (json_int_t)thread->tid, "taken_at",
	                 frame_json(catalog, catalog_site(catalog, owner->stack)));
}

static void set_owners(const struct analysis *analysis, json_t *object, uint32_t resource)
{
	const GArray *owners = last_states_owners(analysis, resource);
	const char *name = NULL;
	json_t *list = json_array();
	bool gone = false;

	for (guint i = 0; owners && i < owners->len; i++) {
		const struct last_owner *owner = &g_array_index(owners, struct last_owner, i);
		gone = !owner->thread;
		if (gone)
			continue;
		name = name ?: catalog_thread_name(analysis->catalog, owner->thread);
		json_array_append_new(list, owner_json(analysis->catalog, owner));
	}
	json_object_update_new(object, json_pack("{ss? so sb}", "owner", name, "owners", list,
	                                         "owner_gone", gone));
}

static json_t *thread_json(const struct analysis *analysis, const struct last_state *last)
{
	const struct catalog *catalog = analysis->catalog;
	const struct thread_entry *thread = catalog_thread(catalog, last->thread);
	const struct resource_entry *resource = catalog_resource(catalog, last->resource);
	bool waits = last->resource;
	json_t *object = json_pack(
		"{sI sI ss ss sb sb ss? ss? ss?}", "pid",
		(json_int_t)catalog_process(catalog, thread->process)->pid, "tid",
		(json_int_t)thread->tid, "name", catalog_thread_name(catalog, last->thread),
		"state", state_name(last->state), "idle", last->idle, "holds_gil", last->gil != 0,
		"object", waits ? catalog_object(catalog, last->resource) : NULL, "kind",
		waits ? resource_traits(resource->kind)->name : NULL, "type",
		waits && resource->kind != RESOURCE_GIL ? resource->type : NULL);

	set_owners(analysis, object, last->resource);
	json_object_set_new(object, "site",
	                    frame_json(catalog, catalog_site(catalog, last->stack)));
	json_object_set_new(object, "stack", stack_json(catalog, last->stack));
	return object;
}

json_t *dump_threads_json(const struct analysis *analysis)
{
	g_autoptr(GArray) states = last_states_list(analysis);
	json_t *threads = json_array();

	for (guint i = 0; i < states->len; i++)
		json_array_append_new(
			threads,
			thread_json(analysis, &g_array_index(states, struct last_state, i)));
	return threads;
}
