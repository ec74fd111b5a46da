#include "output/view/names.h"

#include "base/text.h"

json_t *printable_json(const char *text)
{
	g_autofree char *safe = text_printable(text);
	return json_string(safe);
}

json_t *names_create(void)
{
	return json_pack("{s{} s{}}", "stacks", "frames");
}

static void use_frame(json_t *frames, const struct catalog *catalog, uint32_t id)
{
	const struct frame_entry *frame = catalog_frame(catalog, id);
	char key[16];

	g_snprintf(key, sizeof(key), "%u", id);
	if (!json_object_get(frames, key))
		json_object_set_new(frames, key,
		                    json_pack("{so sI so so sb}", "file",
		                              printable_json(frame->file), "line",
		                              (json_int_t)frame->line, "function",
		                              printable_json(frame->function), "source",
		                              printable_json(frame->source), "user",
		                              frame->flags & FRAME_USER));
}

uint32_t names_use(json_t *names, const struct catalog *catalog, uint32_t stack)
{
	json_t *stacks = json_object_get(names, "stacks");

	for (uint32_t id = stack; id; id = catalog_stack(catalog, id)->caller) {
		const struct stack_entry *entry = catalog_stack(catalog, id);
		char key[16];
		g_snprintf(key, sizeof(key), "%u", id);
		if (json_object_get(stacks, key))
			break;
		json_object_set_new(
			stacks, key,
			json_pack("[II]", (json_int_t)entry->caller, (json_int_t)entry->frame));
		use_frame(json_object_get(names, "frames"), catalog, entry->frame);
	}
	return stack;
}
