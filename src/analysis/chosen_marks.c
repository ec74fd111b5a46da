#include "analysis/chosen_marks.h"

#include "trace/state.h"

struct choice {
	const struct catalog *catalog;
	GPatternSpec *pattern;
	struct window window, covered;
	GHashTable *chosen;
};

static void mark_ends(void *context, struct mark_now *mark, const struct event *cause)
{
	struct choice *choice = context;
	uint32_t name = cause->kind == EVENT_MARK_END ? cause->resource : mark->resource;

	if (!name || mark->start >= choice->window.to || cause->time <= choice->window.from ||
	    !g_pattern_spec_match_string(choice->pattern,
	                                 catalog_resource(choice->catalog, name)->name))
		return;
	g_hash_table_add(choice->chosen, GSIZE_TO_POINTER(mark->value));
	choice->covered.from = MIN(choice->covered.from, mark->start);
	choice->covered.to = MAX(choice->covered.to, cause->time);
}

GHashTable *choose_marks(struct trace *trace, const char *pattern, struct window *window)
{
	static const struct state_observer observer = { .mark_ends = mark_ends };
	g_autoptr(GPatternSpec) spec = g_pattern_spec_new(pattern);
	struct choice choice = { trace_catalog(trace),
		                 spec,
		                 *window,
		                 { UINT64_MAX, 0 },
		                 g_hash_table_new(hash_mark_value, NULL) };
	const struct event *events;
	struct state state;

	state_init(&state, 0, 0, &choice);
	trace_seek(trace, window->from);
	for (size_t count; (count = trace_read(trace, &events));)
		for (size_t i = 0; i < count; i++)
			if (events[i].kind > EVENT_WAIT_STACK)
				state_apply(&state, &events[i], &observer);
	state_apply(&state, &(struct event){ .time = trace_info(trace)->end, .kind = EVENT_RESUME },
	            &observer);
	state_deinit(&state);
	if (g_hash_table_size(choice.chosen))
		*window = (struct window){ MAX(window->from, choice.covered.from),
			                   MIN(window->to, choice.covered.to) };
	return choice.chosen;
}
