#include "capture/probe/context.h"

#include "base/array.h"

void ring_context_init(struct ring_context *context, struct catalog *catalog)
{
	*context = (struct ring_context){
		.catalog = catalog,
		.task_ids = task_ids_create(catalog),
		.stacks = stacks_create(catalog),
		.descriptors = descriptors_create(),
		.namespaces = g_hash_table_new(NULL, NULL),
		.states = id_array_new(uint64_t),
		.ended = g_array_new(FALSE, FALSE, sizeof(struct ended_resource)),
	};
	context->wait_objects = wait_objects_create(context->stacks);
}

void ring_context_deinit(struct ring_context *context)
{
	wait_objects_destroy(context->wait_objects);
	descriptors_destroy(context->descriptors);
	stacks_destroy(context->stacks);
	task_ids_destroy(context->task_ids);
	g_hash_table_unref(context->namespaces);
	g_array_unref(context->states);
	g_array_unref(context->ended);
}

struct event ring_context_end(struct ring_context *context, uint32_t resource, uint64_t time)
{
	struct ended_resource ended = { resource, time };

	g_array_append_val(context->ended, ended);
	return (struct event){ .time = time, .resource = resource, .kind = EVENT_RESOURCE_END };
}

void ring_context_blame_import(struct ring_context *context, uint32_t gil, const char *module)
{
	struct resource_entry entry = *catalog_resource(context->catalog, gil);

	entry.flags |= GIL_BY_IMPORT;
	entry.name = module;
	catalog_replace(context->catalog, TABLE_RESOURCE, gil, &entry);
}

void ring_context_forget(struct ring_context *context, uint64_t before)
{
	const struct ended_resource *ended = (void *)context->ended->data;
	guint count = 0;

	for (; count < context->ended->len && ended[count].time < before; count++)
		catalog_release(context->catalog, TABLE_RESOURCE, ended[count].resource);
	g_array_remove_range(context->ended, 0, count);
	task_ids_forget(context->task_ids, before);
	/* A released id may go to a thread that runs no Python, and so never states its own. */
	for (uint32_t id = 1; id < context->states->len; id++)
		if (!catalog_thread(context->catalog, id)->tid)
			g_array_index(context->states, uint64_t, id) = 0;
}

void ring_process_init(struct ring_process *process, struct ring_context *context, int pid,
                       int own_pid)
{
	*process = (struct ring_process){ .pid = pid };
	if (pid != own_pid)
		process->ids = namespace_ids_open(context->namespaces, pid, own_pid);
}

void ring_process_deinit(struct ring_process *process)
{
	g_clear_pointer(&process->ids, namespace_ids_close);
}

uint32_t ring_process_thread(struct ring_process *process, struct ring_context *context,
                             int own_tid, uint64_t time)
{
	if (own_tid <= 0)
		return 0;
	int tid = process->ids ? namespace_ids_translate(process->ids, context->task_ids,
	                                                 &context->clock, own_tid, time)
	                       : own_tid;
	return task_ids_thread(context->task_ids, process->pid, tid, time);
}

void stack_builder_begin(struct stack_builder *builder, struct ring_context *context, bool deeper)
{
	builder->stack = deeper ? stacks_left_out(context->stacks) : 0;
}

void stack_builder_add(struct stack_builder *builder, struct ring_context *context, int pid,
                       int line, const void *text, size_t size)
{
	if (size) {
		char copy[CPY_FILE_MAX + CPY_NAME_MAX + 2];
		struct cpy_place place = { .line = line };

		size = MIN(size, sizeof(copy) - 2);
		memcpy(copy, text, size);
		copy[size] = copy[size + 1] = 0;
		g_strlcpy(place.file, copy, sizeof(place.file));
		g_strlcpy(place.function, copy + strlen(copy) + 1, sizeof(place.function));
		builder->frame = stacks_frame(context->stacks, pid, &place);
	}
	builder->stack = catalog_intern(context->catalog, TABLE_STACK,
	                                &(struct stack_entry){ builder->stack, builder->frame });
}
