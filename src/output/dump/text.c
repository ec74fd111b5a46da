#include "base/text.h"
#include "analysis/last_states.h"
#include "analysis/rules/wording.h"
#include "base/units.h"
#include "output/dump/dump.h"

enum {
	NAMES_SHOWN = 4,
	OWNERS_SHOWN = 4,
};

/* Threads of one process that read the same. */
struct group {
	struct last_state first;
	uint32_t process;
	guint order;
	char *doing;
	GArray *threads;
};

static void group_destroy(void *data)
{
	struct group *group = data;

	g_free(group->doing);
	g_array_unref(group->threads);
	g_free(group);
}

static void append_thread(GString *text, const struct catalog *catalog, uint32_t thread)
{
	g_string_append_printf(text, "%s (%u)", catalog_thread_name(catalog, thread),
	                       catalog_thread(catalog, thread)->tid);
}

static void append_owners(GString *text, const struct analysis *analysis, uint32_t resource)
{
	const struct catalog *catalog = analysis->catalog;
	const GArray *owners = last_states_owners(analysis, resource);
	enum resource_kind kind = catalog_resource(catalog, resource)->kind;

	for (guint i = 0; owners && i < MIN(owners->len, OWNERS_SHOWN); i++) {
		const struct last_owner *owner = &g_array_index(owners, struct last_owner, i);
		if (!owner->thread) {
			g_string_append(text,
			                ", whose owner has ended or was left behind by a fork");
			return;
		}
		g_string_append(text, i                        ? ", "
		                      : kind == RESOURCE_JOIN  ? ", which is "
		                      : kind == RESOURCE_WORLD ? ", stopped by "
		                                               : ", held by ");
		append_thread(text, catalog, owner->thread);
		if (owner->stack) {
			g_autofree char *place =
				catalog_place(catalog, catalog_site(catalog, owner->stack));
			g_string_append_printf(text, " since %s", place);
		}
	}
	if (owners && owners->len > OWNERS_SHOWN)
		g_string_append_printf(text, " and %u more", owners->len - OWNERS_SHOWN);
}

/* "waiting for a lock (Lock Cache.lock), held by loader (4243) since app.py:12" */
static char *describe(const struct analysis *analysis, const struct last_state *last)
{
	const struct resource_entry *resource = catalog_resource(analysis->catalog, last->resource);
	GString *text = g_string_new(last->idle ? "idle, " : "");

	if (!last->resource) {
		g_string_append(text,
		                last->state == STATE_RUNNING ? "running" : "in an unknown state");
	} else if (resource->kind == RESOURCE_SLEEP) {
		g_string_append(text, "asleep");
	} else {
		g_string_append_printf(text, "waiting for %s",
		                       resource_traits(resource->kind)->noun);
		bool typed = *resource->type &&
		             strcmp(resource->type, resource_traits(resource->kind)->name) != 0;
		if (resource->kind != RESOURCE_GIL && (typed || *resource->name))
			g_string_append_printf(text, " (%s%s%s)", typed ? resource->type : "",
			                       typed && *resource->name ? " " : "", resource->name);
		append_owners(text, analysis, last->resource);
	}
	if (last->gil)
		g_string_append(text, last->resource ? ", while holding the GIL" : " with the GIL");
	return g_string_free(text, FALSE);
}

static int urgency(const struct last_state *last)
{
	return last->idle                     ? 0
	       : last->state == STATE_LOCK    ? 3
	       : last->state == STATE_RUNNING ? 1
	                                      : 2;
}

static int compare_groups(gconstpointer a, gconstpointer b)
{
	const struct group *left = *(struct group *const *)a, *right = *(struct group *const *)b;

	if (left->process != right->process)
		return left->process < right->process ? -1 : 1;
	return urgency(&right->first) - urgency(&left->first)
	               ?: (int)left->order - (int)right->order;
}

static GPtrArray *list_groups(const struct analysis *analysis)
{
	g_autoptr(GArray) states = last_states_list(analysis);
	g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GPtrArray *groups = g_ptr_array_new_with_free_func(group_destroy);

	for (guint i = 0; i < states->len; i++) {
		const struct last_state *last = &g_array_index(states, struct last_state, i);
		uint32_t process = catalog_thread(analysis->catalog, last->thread)->process;
		g_autofree char *doing = describe(analysis, last);
		char *key = g_strdup_printf("%u %u %s", process, last->stack, doing);
		struct group *group = g_hash_table_lookup(by_key, key);
		if (!group) {
			group = g_new(struct group, 1);
			*group = (struct group){ *last, process, i, g_steal_pointer(&doing),
				                 g_array_new(FALSE, FALSE, sizeof(uint32_t)) };
			g_ptr_array_add(groups, group);
		}
		g_hash_table_insert(by_key, key, group);
		g_array_append_val(group->threads, last->thread);
	}
	g_ptr_array_sort(groups, compare_groups);
	return groups;
}

/* A frame stays on one line, however long, so that an editor or grep can follow it. */
static void print_frame(const struct terminal *terminal, const struct frame_entry *frame,
                        guint repeats)
{
	g_autoptr(GString) text = g_string_new(frame->function);

	if (*frame->file)
		g_string_append_printf(text, frame->line ? " (%s:%u)" : " (%s)", frame->file,
		                       frame->line);
	if (repeats > 1)
		g_string_append_printf(text, ", %u times", repeats);
	g_autofree char *place = text_printable(text->str), *source = text_printable(frame->source);
	fputs("    ", terminal->out);
	terminal_styled(terminal, frame->flags & FRAME_USER ? NULL : STYLE_DIM, place);
	fputc('\n', terminal->out);
	if (frame->flags & FRAME_USER && *source)
		fprintf(terminal->out, "        %s\n", source);
}

void dump_stack_text(const struct terminal *terminal, const struct catalog *catalog, uint32_t stack)
{
	while (stack) {
		uint32_t frame = catalog_stack(catalog, stack)->frame;
		guint repeats = 0;
		for (; stack && catalog_stack(catalog, stack)->frame == frame; repeats++)
			stack = catalog_stack(catalog, stack)->caller;
		print_frame(terminal, catalog_frame(catalog, frame), repeats);
	}
}

static void print_group(const struct terminal *terminal, const struct catalog *catalog,
                        const struct group *group)
{
	guint count = group->threads->len;
	g_autoptr(GString) names = g_string_new(NULL);

	if (count > 1)
		g_string_append_printf(names, "%s threads: ", format_count(count).text);
	for (guint i = 0; i < MIN(count, NAMES_SHOWN); i++) {
		g_string_append(names, i ? ", " : "");
		append_thread(names, catalog, g_array_index(group->threads, uint32_t, i));
	}
	if (count > NAMES_SHOWN)
		g_string_append_printf(names, " and %s more",
		                       format_count(count - NAMES_SHOWN).text);
	fputc('\n', terminal->out);
	terminal_wrap(terminal, NULL, "  ", 2, "%s", names->str);
	terminal_wrap(terminal, STYLE_BOLD, count > 1 ? "  are " : "  is ", 2, "%s", group->doing);
	dump_stack_text(terminal, catalog, group->first.stack);
}

void dump_threads_text(const struct terminal *terminal, const struct analysis *analysis)
{
	g_autoptr(GPtrArray) groups = list_groups(analysis);
	uint32_t process = 0;

	for (guint i = 0; i < groups->len; i++) {
		const struct group *group = groups->pdata[i];
		if (group->process != process) {
			const struct process_entry *entry =
				catalog_process(analysis->catalog, process = group->process);
			g_autofree char *name = text_printable(entry->name);
			g_autofree char *title =
				g_strdup_printf("Process %u (%s)", entry->pid, name);
			terminal_heading(terminal, title);
		}
		print_group(terminal, analysis->catalog, group);
	}
}

void dump_threads_briefly(const struct terminal *terminal, const struct analysis *analysis)
{
	enum {
		GROUPS_SHOWN = 6
	};
	g_autoptr(GPtrArray) groups = list_groups(analysis);

	for (guint i = 0; i < MIN(groups->len, GROUPS_SHOWN); i++) {
		const struct group *group = groups->pdata[i];
		g_autofree char *who =
			describe_threads(analysis, group->first.thread, group->threads->len);
		g_autofree char *site = describe_site(analysis, group->first.stack);

		terminal_wrap(terminal, NULL, "  ", 4, "%s %s %s%s%s", who,
		              group->threads->len > 1 ? "are" : "is", group->doing,
		              group->first.stack ? " at " : "", group->first.stack ? site : "");
	}
	if (groups->len > GROUPS_SHOWN)
		terminal_wrap(terminal, NULL, "  ", 4,
		              "and more; --all lists them with their stacks");
}
