#include "output/text/json_parts.h"

json_t *frame_json(const struct catalog *catalog, uint32_t id)
{
	const struct frame_entry *frame = catalog_frame(catalog, id);

	return id ? json_pack("{ss sI ss ss}", "file", frame->file, "line", (json_int_t)frame->line,
	                      "function", frame->function, "source", frame->source)
	          : json_null();
}

json_t *stack_json(const struct catalog *catalog, uint32_t stack)
{
	json_t *frames = json_array();

	for (; stack; stack = catalog_stack(catalog, stack)->caller)
		json_array_append_new(frames,
		                      frame_json(catalog, catalog_stack(catalog, stack)->frame));
	return frames;
}

json_t *site_json(const struct catalog *catalog, uint32_t stack)
{
	uint32_t frame = catalog_site(catalog, stack);
	json_t *site = frame ? frame_json(catalog, frame)
	                     : json_pack("{ss si ss ss}", "file", "", "line", 0, "function",
	                                 "(unknown)", "source", "");

	json_object_set_new(site, "stack", stack_json(catalog, stack));
	return site;
}

void json_set_thread(const struct catalog *catalog, json_t *object, uint32_t thread)
{
	json_object_set_new(object, "thread", json_string(catalog_thread_name(catalog, thread)));
	json_object_set_new(object, "tid", json_count(catalog_thread(catalog, thread)->tid));
}

json_t *activity_json(const struct catalog *catalog, uint32_t thread, uint32_t stack,
                      enum thread_state state)
{
	if (!thread)
		return json_null();

	json_t *object = site_json(catalog, stack);
	json_set_thread(catalog, object, thread);
	json_object_set_new(object, "state", json_string(state_name(state)));
	return object;
}

json_t *time_json(const struct thread_time *time)
{
	json_t *object = json_object();

	for (int state = 0; state < STATE_COUNT; state++) {
		char key[32];
		g_snprintf(key, sizeof(key), "%s_ns", state_name(state));
		json_object_set_new(object, key, json_count(time->ns[state]));
	}
	return object;
}
