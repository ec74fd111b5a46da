#include "process/attach/library_slots.h"

#include <string.h>

#include "process/attach/image.h"

static const char *const hook_names[HOOK_COUNT] = { HOOK_NAMES };

struct search {
	const GArray *objects;
	const struct object *object;
	GArray *slots;
	uint64_t next[HOOK_COUNT]; /* what each hook leads on to, once it has been looked up */
};

/* Python never unloads one. */
static bool is_extension(const struct object *object)
{
	const char *file = strrchr(object->path, '/') + 1;
	g_autofree char *entry = g_strdup_printf("PyInit_%.*s", (int)strcspn(file, "."), file);

	return object_symbol(object, entry).address && object_is_relocated(object);
}

/* Moves there from `others`, which are by name, what the objects from `first` on need. */
static void add_needed(GPtrArray *lasting, guint first, GHashTable *others)
{
	for (guint i = first; i < lasting->len; i++) {
		g_autoptr(GPtrArray) needs = object_needs(lasting->pdata[i]);
		for (guint each = 0; each < needs->len; each++) {
			struct object *needed = g_hash_table_lookup(others, needs->pdata[each]);
			if (needed && g_hash_table_remove(others, needs->pdata[each]))
				g_ptr_array_add(lasting, needed);
		}
	}
}

/*
 * The program, the interpreter and the extension modules, with all that they need. The hooks call
 * into Python, so one that its host may unload is the only object to get them.
 */
static GPtrArray *lasting_objects(const GArray *objects, uint64_t interpreter)
{
	g_autoptr(GHashTable) others = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GPtrArray *lasting = g_ptr_array_new();
	struct object *python = NULL;
	bool python_stays = false;

	for (guint i = 0; i < objects->len; i++) {
		struct object *object = &g_array_index(objects, struct object, i);
		if (object->dynamic == interpreter)
			python = object;
		if (!i || (object != python && is_extension(object))) {
			/* The loader keeps a library whose symbols an extension module uses. */
			python_stays |= i > 0;
			g_ptr_array_add(lasting, object);
			continue;
		}
		/* The loader gives a name to the first object that has it. */
		char *name = object_name(object);
		if (g_hash_table_contains(others, name))
			g_free(name);
		else
			g_hash_table_insert(others, name, object);
	}
	add_needed(lasting, 0, others);
	if (!python || g_ptr_array_find(lasting, python, NULL))
		return lasting;
	if (!python_stays)
		g_ptr_array_set_size(lasting, 0);
	g_ptr_array_add(lasting, python);
	if (python_stays)
		add_needed(lasting, lasting->len - 1, others);
	return lasting;
}

/* One that the loader bound to some other definition must keep it. */
static bool leads_the_usual_way(struct search *search, size_t hook, uint64_t slot)
{
	const struct remote_process *process = search->object->process;
	uint64_t target = process_word(process, slot);

	if (!search->next[hook])
		search->next[hook] = objects_symbol(search->objects, hook_names[hook]).address;
	/* Until its first call, a slot leads back into its own object. */
	return target == search->next[hook] ||
	       (search->next[hook] && object_holds(search->object, target)) ||
	       image_any_holds(process, target);
}

static void add_slot(void *context, size_t index, uint64_t address)
{
	struct search *search = context;
	size_t hook = GIL_HOOK_COUNT + index;

	if (!object_holds(search->object, address) || !leads_the_usual_way(search, hook, address))
		return;
	struct attach_slot slot = {
		.address = address,
		.hook = hook,
		.protection = mapping_at(search->object->process->mappings, address)->protection,
		.optional = true,
	};
	g_array_append_val(search->slots, slot);
}

void library_slots_add(const GArray *objects, struct attach_request *request)
{
	g_autoptr(GPtrArray) lasting = lasting_objects(objects, request->dynamic);
	g_autoptr(GArray) slots = g_array_new(false, false, sizeof(struct attach_slot));
	struct search search = { .objects = objects, .slots = slots };

	for (guint i = 0; i < lasting->len; i++) {
		search.object = lasting->pdata[i];
		object_each_slot(search.object, hook_names + GIL_HOOK_COUNT,
		                 HOOK_COUNT - GIL_HOOK_COUNT, add_slot, &search);
	}
	g_array_set_size(slots, MIN(slots->len, ATTACH_SLOTS - request->slot_count));
	g_array_append_vals(slots, request->slots, request->slot_count);
	memcpy(request->slots, slots->data, slots->len * sizeof(*request->slots));
	request->slot_count = slots->len;
}
