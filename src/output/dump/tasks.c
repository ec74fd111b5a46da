#include "base/units.h"
#include "capture/stacks/async_tasks.h"
#include "output/dump/dump.h"
#include "output/text/json_parts.h"

enum {
	NAMES_SHOWN = 4
};

static const struct async_task *task_at(const GArray *tasks, guint index)
{
	return &g_array_index(tasks, struct async_task, index);
}

/* Nearly everything ends in a plain Future, so a library's innermost function says more. */
static char *awaited_name(const struct catalog *catalog, const struct async_task *task)
{
	const struct frame_entry *frame =
		catalog_frame(catalog, catalog_stack(catalog, task->stack)->frame);

	if (!*task->awaits)
		return NULL;
	if (task->awaits_task)
		return g_strdup(task->awaits);
	if (g_str_equal(task->awaits, "_GatheringFuture"))
		return g_strdup("gather()");
	if (!task->stack || frame->flags & FRAME_USER)
		return g_strdup(task->awaits);
	return g_strconcat(frame->function, "()", NULL);
}

json_t *dump_tasks_json(const struct catalog *catalog, const GArray *tasks)
{
	json_t *list = json_array();

	for (guint i = 0; i < tasks->len; i++) {
		const struct async_task *task = task_at(tasks, i);
		g_autofree char *awaits = awaited_name(catalog, task);
		json_array_append_new(
			list, json_pack("{sI ss ss ss? sb so so}", "pid",
		                        (json_int_t)catalog_process(catalog, task->process)->pid,
		                        "name", task->name, "state",
		                        task->running ? "running"
		                        : awaits      ? "waiting"
		                                      : "ready",
		                        "awaits", awaits, "awaits_task", task->awaits_task, "site",
		                        frame_json(catalog, catalog_site(catalog, task->stack)),
		                        "stack", stack_json(catalog, task->stack)));
	}
	return list;
}

/* Tasks that differ only in their names, and in that of the task they await, are alike. */
static int compare_likeness(const struct async_task *a, const struct async_task *b)
{
	if (a->process != b->process)
		return a->process < b->process ? -1 : 1;
	if (a->stack != b->stack)
		return a->stack < b->stack ? -1 : 1;
	return b->running - a->running ?: a->awaits_task - b->awaits_task
	       ?: a->awaits_task ? 0 : strcmp(a->awaits, b->awaits);
}

static int compare_tasks(gconstpointer a, gconstpointer b)
{
	return compare_likeness(a, b)
	               ?: strverscmp(((const struct async_task *)a)->name,
	                             ((const struct async_task *)b)->name);
}

static void print_group(const struct terminal *terminal, const struct catalog *catalog,
                        const struct async_task *first, guint count)
{
	g_autoptr(GString) names = g_string_new(NULL);
	g_autofree char *awaits = awaited_name(catalog, first);
	const char *verb = count > 1 ? "  are " : "  is ";

	if (count > 1)
		g_string_printf(names, "%s tasks: ", format_count(count).text);
	for (guint i = 0; i < MIN(count, NAMES_SHOWN); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "", first[i].name);
	if (count > NAMES_SHOWN)
		g_string_append_printf(names, " and %s more",
		                       format_count(count - NAMES_SHOWN).text);
	fputc('\n', terminal->out);
	terminal_wrap(terminal, NULL, "  ", 2, "%s", names->str);
	if (!awaits)
		terminal_wrap(terminal, STYLE_BOLD, verb, 2, "%s",
		              first->running ? "running" : "ready to run");
	else if (first->awaits_task)
		terminal_wrap(terminal, STYLE_BOLD, verb, 2,
		              count > 1 ? "awaiting tasks, such as %s" : "awaiting the task %s",
		              awaits);
	else
		terminal_wrap(terminal, STYLE_BOLD, verb, 2, "awaiting %s", awaits);
	dump_stack_text(terminal, catalog, first->stack);
}

void dump_tasks_text(const struct terminal *terminal, const struct catalog *catalog,
                     const GArray *tasks)
{
	g_autoptr(GArray) sorted = g_array_new(FALSE, FALSE, sizeof(struct async_task));

	g_array_append_vals(sorted, tasks->data, tasks->len);
	g_array_sort(sorted, compare_tasks);
	for (guint first = 0, end = 0; first < sorted->len; first = end) {
		const struct async_task *task = task_at(sorted, first);
		while (end < sorted->len && !compare_likeness(task, task_at(sorted, end)))
			end++;
		if (!first || task[-1].process != task->process) {
			g_autofree char *title =
				g_strdup_printf("asyncio tasks of process %u",
			                        catalog_process(catalog, task->process)->pid);
			terminal_heading(terminal, title);
		}
		print_group(terminal, catalog, task, end - first);
	}
}
