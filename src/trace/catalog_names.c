/* What to call the things in a catalog; catalog.h declares these. */
#include "trace/catalog.h"

const char *catalog_thread_name(const struct catalog *catalog, uint32_t thread)
{
	const struct thread_entry *entry = catalog_thread(catalog, thread);
	return *entry->name ? entry->name : *entry->os_name ? entry->os_name : "thread";
}

/* A comprehension or lambda has a frame of its own, on the same line as its caller's. */
static bool is_inline(const struct catalog *catalog, const struct stack_entry *stack)
{
	const struct frame_entry *frame = catalog_frame(catalog, stack->frame);
	const struct frame_entry *caller =
		catalog_frame(catalog, catalog_stack(catalog, stack->caller)->frame);

	return *frame->function == '<' && caller->flags & FRAME_USER &&
	       frame->line == caller->line && g_str_equal(frame->file, caller->file);
}

bool frame_starts_process(const struct frame_entry *frame)
{
	return g_str_equal(frame->function, "_bootstrap") &&
	       g_str_has_suffix(frame->file, "/multiprocessing/process.py");
}

uint32_t catalog_site(const struct catalog *catalog, uint32_t stack)
{
	for (uint32_t at = stack; at; at = catalog_stack(catalog, at)->caller) {
		const struct stack_entry *entry = catalog_stack(catalog, at);
		const struct frame_entry *frame = catalog_frame(catalog, entry->frame);
		if (frame->flags & FRAME_USER && !is_inline(catalog, entry))
			return entry->frame;
		if (frame_starts_process(frame))
			break;
	}
	return catalog_stack(catalog, stack)->frame;
}

/* A library's file keeps its package, since every package has its own "core.py". */
static const char *short_file_name(const struct frame_entry *frame)
{
	const char *slash = strrchr(frame->file, '/');
	const char *packages = g_strrstr(frame->file, "-packages/");
	const char *standard = g_strrstr(frame->file, "/lib/python3");

	if (frame->flags & (FRAME_USER | FRAME_NATIVE) || !(packages || standard))
		return slash ? slash + 1 : frame->file;
	slash = strchr(packages ?: standard + strlen("/lib/"), '/');
	return slash ? slash + 1 : frame->file;
}

char *catalog_place(const struct catalog *catalog, uint32_t frame)
{
	const struct frame_entry *entry = catalog_frame(catalog, frame);
	const char *name = short_file_name(entry);

	if (!frame)
		return g_strdup("an unknown line");
	if (!(entry->flags & FRAME_NATIVE) || entry->line)
		return g_strdup_printf("%s:%u", name, entry->line);
	/* One of Erlang's functions has no file. */
	if (!*name)
		return g_strdup(entry->function);
	return *entry->function ? g_strdup_printf("%s in %s", entry->function, name)
	                        : g_strdup(name);
}

const char *catalog_object(const struct catalog *catalog, uint32_t resource)
{
	const struct resource_entry *entry = catalog_resource(catalog, resource);

	if (catalog_is_gil(catalog, resource))
		return "GIL";
	return *entry->name   ? entry->name
	       : *entry->type ? entry->type
	                      : resource_traits(resource ? entry->kind : RESOURCE_KINDS)->name;
}
