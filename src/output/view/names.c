#include "output/view/names.h"

#include "analysis/rules/wording.h"
#include "base/text.h"
#include "output/view/wording.h"

static const char *const table_keys[TABLE_COUNT] = {
	[TABLE_PROCESS] = "processes", [TABLE_RESOURCE] = "resources", [TABLE_THREAD] = "threads",
	[TABLE_FRAME] = "frames",      [TABLE_STACK] = "stacks",
};

json_t *printable_json(const char *text)
{
	g_autofree char *safe = text_printable(text);
	return json_string(safe);
}

/* Frees the text. */
static json_t *take_json(char *text)
{
	g_autofree char *owned = text;
	return printable_json(owned);
}

struct names *names_create(const struct analysis *analysis)
{
	struct names *names = g_new0(struct names, 1);

	names->analysis = analysis;
	names->catalog = analysis->catalog;
	names->json = json_object();
	for (int table = TABLE_PROCESS; table <= TABLE_STACK; table++) {
		names->used[table] = g_hash_table_new(NULL, NULL);
		json_object_set_new(names->json, table_keys[table], json_object());
	}
	return names;
}

void names_destroy(struct names *names)
{
	for (int table = TABLE_PROCESS; table <= TABLE_STACK; table++)
		g_hash_table_destroy(names->used[table]);
	json_decref(names->json);
	g_free(names);
}

static bool is_new(struct names *names, enum catalog_table table, uint32_t id)
{
	return g_hash_table_add(names->used[table], GUINT_TO_POINTER(id));
}

static void put(struct names *names, enum catalog_table table, uint32_t id, json_t *entry)
{
	char key[16];

	g_snprintf(key, sizeof(key), "%u", id);
	json_object_set_new(json_object_get(names->json, table_keys[table]), key, entry);
}

uint32_t names_frame(struct names *names, uint32_t id)
{
	const struct frame_entry *frame = catalog_frame(names->catalog, id);

	if (is_new(names, TABLE_FRAME, id))
		put(names, TABLE_FRAME, id,
		    json_pack("{so so so so so sb}", "title",
		              take_json(frame_title(names->catalog, id)), "file",
		              printable_json(frame->file), "place",
		              take_json(catalog_place(names->catalog, id)), "function",
		              printable_json(frame->function), "source",
		              printable_json(frame->source), "user", frame->flags & FRAME_USER));
	return id;
}

uint32_t names_stack(struct names *names, uint32_t id)
{
	for (uint32_t at = id; at && is_new(names, TABLE_STACK, at);) {
		const struct stack_entry *entry = catalog_stack(names->catalog, at);
		put(names, TABLE_STACK, at,
		    json_pack("[III]", (json_int_t)entry->caller,
		              (json_int_t)names_frame(names, entry->frame),
		              (json_int_t)catalog_site(names->catalog, at)));
		at = entry->caller;
	}
	return id;
}

static uint32_t names_process(struct names *names, uint32_t id)
{
	if (is_new(names, TABLE_PROCESS, id))
		put(names, TABLE_PROCESS, id,
		    json_pack("{so so sI}", "title", take_json(process_title(names->catalog, id)),
		              "name", printable_json(catalog_process(names->catalog, id)->name),
		              NUMBER("pid", catalog_process(names->catalog, id)->pid)));
	return id;
}

uint32_t names_thread(struct names *names, uint32_t id)
{
	const struct thread_entry *thread = catalog_thread(names->catalog, id);

	if (id && is_new(names, TABLE_THREAD, id))
		put(names, TABLE_THREAD, id,
		    json_pack("{so sI sI}", "name",
		              printable_json(catalog_thread_name(names->catalog, id)),
		              NUMBER("tid", thread->tid),
		              NUMBER("process", names_process(names, thread->process))));
	return id;
}

uint32_t names_resource(struct names *names, uint32_t id)
{
	const struct resource_entry *resource = catalog_resource(names->catalog, id);
	const struct resource_traits *traits = resource_traits(resource->kind);

	if (id && is_new(names, TABLE_RESOURCE, id))
		put(names, TABLE_RESOURCE, id,
		    json_pack("{so so ss sb sb sI}", "title",
		              take_json(resource_title(names->catalog, id)), "phrase",
		              take_json(describe_object(names->analysis, id)), "shape",
		              (const char *[]){ "held", "owned", "signalled",
		                                "outside" }[traits->shape],
		              "gil", resource->kind == RESOURCE_GIL, "sampled",
		              resource->flags & RESOURCE_SAMPLED,
		              NUMBER("process", names_process(names, resource->process))));
	return id;
}
