#include "analysis/rules/wording.h"

char *describe_site(const struct analysis *analysis, uint32_t stack)
{
	uint32_t site = catalog_site(analysis->catalog, stack);
	const struct frame_entry *frame = catalog_frame(analysis->catalog, site);
	g_autofree char *place = catalog_place(analysis->catalog, site);

	/* A native frame with no line is placed by its function. */
	if (!site || (frame->flags & FRAME_NATIVE && !frame->line))
		return g_steal_pointer(&place);
	return g_strdup_printf("%s in %s%s%s%s", place, frame->function, *frame->source ? " (" : "",
	                       frame->source, *frame->source ? ")" : "");
}

char *describe_object(const struct analysis *analysis, uint32_t resource)
{
	const struct resource_entry *entry = catalog_resource(analysis->catalog, resource);
	const struct resource_traits *traits = resource_traits(entry->kind);
	const char *room = entry->kind == RESOURCE_FULL_QUEUE ? "room in " : "";

	if (entry->kind == RESOURCE_BARRIER && g_str_equal(entry->type, RESOURCE_TYPE_STOPPING))
		return g_strdup("the other threads to stop");
	if (entry->kind == RESOURCE_GIL || entry->kind == RESOURCE_WORLD ||
	    (!*entry->name && (!*entry->type || traits->shape == SHAPE_OUTSIDE)))
		return g_strdup(traits->noun);
	if (!*entry->name && traits->shape == SHAPE_HELD)
		return g_strdup_printf("the %s %s", entry->type, traits->name);
	if (!*entry->name)
		return g_strdup_printf("%san unnamed %s", room, entry->type);
	return g_strdup_printf("%sthe %s '%s'", room, *entry->type ? entry->type : traits->name,
	                       entry->name);
}

char *describe_threads(const struct analysis *analysis, uint32_t first, size_t count)
{
	const char *name = catalog_thread_name(analysis->catalog, first);

	if (count <= 1)
		return g_strdup(name);
	return g_strdup_printf("%s and %s more thread%s", name, format_count(count - 1).text,
	                       count > 2 ? "s" : "");
}

const char *describe_state(enum thread_state state)
{
	static const char *const verbs[STATE_COUNT] = {
		[STATE_RUNNING] = "was running",
		[STATE_SPINNING] = "was spinning",
		[STATE_RUNNABLE] = "was waiting for a CPU",
		[STATE_GIL] = "was waiting for the GIL",
		[STATE_LOCK] = "was waiting for another lock",
		[STATE_WORLD] = "was stopped",
		[STATE_SIGNAL] = "was waiting for another thread",
		[STATE_IO] = "was waiting for I/O",
		[STATE_SLEEP] = "was sleeping",
		[STATE_UNKNOWN] = "was",
	};
	return verbs[state];
}

char *describe_activity(const struct analysis *analysis, enum thread_state state, uint32_t stack)
{
	g_autofree char *site = describe_site(analysis, stack);

	return g_strdup_printf("%s at %s", describe_state(state), site);
}

char *describe_work_cause(const struct analysis *analysis, const struct work *work,
                          const struct cause *cause)
{
	const struct catalog *catalog = analysis->catalog;
	g_autofree char *site = describe_site(analysis, cause->stack);
	g_autofree char *object = describe_object(analysis, cause->resource);
	g_autofree char *last =
		describe_activity(analysis, cause->culprit_state, cause->culprit_stack);
	GString *text = g_string_new(NULL);

	if (catalog_resource(catalog, cause->resource)->kind == RESOURCE_LOOP)
		g_string_printf(text, "behind another task, which %s", last);
	else if (cause->state == STATE_SLEEP)
		g_string_assign(text, "sleeping");
	else if (cause->resource)
		g_string_printf(text, "waiting for %s", object);
	else if (cause->state == STATE_SIGNAL)
		g_string_assign(text, "awaiting");
	else if (cause->state == STATE_RUNNABLE)
		g_string_assign(text, "waiting for a CPU");
	else
		g_string_assign(text,
		                work_is_collecting(work) ? "collecting garbage" : "computing");
	if (cause->stack)
		g_string_append_printf(text, " at %s", site);
	if (cause->culprit && cause->culprit != work->thread)
		g_string_append_printf(text, ", while %s %s",
		                       catalog_thread_name(catalog, cause->culprit), last);
	return g_string_free(text, FALSE);
}

char *describe_chain(const struct analysis *analysis, const struct span *span)
{
	g_autofree char *own =
		describe_activity(analysis, span->responsible_state, span->responsible_stack);

	if (span->culprit == span->responsible)
		return g_steal_pointer(&own);

	g_autofree char *last =
		describe_activity(analysis, span->culprit_state, span->culprit_stack);
	return g_strdup_printf("%s, while %s %s", own,
	                       catalog_thread_name(analysis->catalog, span->culprit), last);
}

static char *describe_limit(const struct analysis *analysis, const struct forecast *forecast)
{
	g_autofree char *lock = describe_object(analysis, forecast->lock);
	g_autofree char *site = describe_site(analysis, forecast->stack);

	switch (forecast->limit) {
	case LIMIT_LOCK:
		return g_steal_pointer(&lock);
	case LIMIT_SERIAL:
		return g_strdup_printf("the time in which one thread works alone%s%s",
		                       forecast->stack ? ", mostly at " : "",
		                       forecast->stack ? site : "");
	case LIMIT_OUTSIDE:
		return g_strdup("its I/O and sleeps");
	default:
		return g_strdup("the number of its threads");
	}
}

char *describe_forecast(const struct analysis *analysis, const struct forecast *forecast)
{
	g_autofree char *limit = describe_limit(analysis, forecast);

	return g_strdup_printf("With no GIL this run would be about %.1f times as fast on its %g "
	                       "CPU%s, and at most %.1f times as fast on more, limited by %s.",
	                       forecast->speedup, forecast->cpus, forecast->cpus == 1 ? "" : "s",
	                       forecast->best_speedup, limit);
}

struct label format_times(uint64_t count)
{
	struct label label = { "once" };

	if (count != 1)
		g_snprintf(label.text, sizeof(label.text), "%s times", format_count(count).text);
	return label;
}

struct label format_times_for(uint64_t count)
{
	struct label label = format_times(count);

	g_strlcat(label.text, count == 1 ? ", for" : ", for up to", sizeof(label.text));
	return label;
}
