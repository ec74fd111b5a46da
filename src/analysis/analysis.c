#include "analysis/analysis.h"

#include "analysis/blame.h"
#include "analysis/cpu.h"
#include "analysis/gil_counts.h"
#include "analysis/last_states.h"
#include "analysis/pauses.h"
#include "analysis/replay.h"
#include "analysis/rules/table.h"
#include "analysis/waits.h"
#include "trace/thread_filter.h"

struct analysis_state {
	struct analysis_options options;
	char *pattern;
	struct rules rules;
	GArray *gaps;                /* of span */
	const struct event *tracked; /* in the batch being fed */
	uint32_t known_gil;          /* in that batch; it saves asking the catalog each time */
	bool started;
};

bool analysis_counts_thread(const struct analysis *analysis, uint32_t thread)
{
	const char *pattern = analysis->state->pattern;
	return !pattern || thread_filter_passes(pattern, analysis->catalog, thread);
}

static bool counts_thread(void *analysis, uint32_t thread)
{
	return analysis_counts_thread(analysis, thread);
}

static inline bool is_gil(struct analysis *analysis, uint32_t resource)
{
	if (G_LIKELY(resource == analysis->state->known_gil))
		return resource;
	if (!catalog_is_gil(analysis->catalog, resource))
		return false;
	analysis->state->known_gil = resource;
	return true;
}

static void count_gap(struct analysis *analysis, const struct span *gap)
{
	if (!gap->resource || is_gil(analysis, gap->resource))
		GIL_FIGURES(gap->resource)->lost_ns += gap->end - gap->start;
	g_array_append_vals(analysis->state->gaps, gap, 1);
}

static void on_account(struct analysis *analysis, const struct hold_account *account)
{
	rules_account(&analysis->state->rules, analysis, account);
}

static void on_spans(void *context, const struct span *spans, size_t count)
{
	struct analysis *analysis = context;

	gil_counts_prefetch(analysis, spans, count);
	for (const struct span *span = spans; span < spans + count; span++) {
		if (span->kind == SPAN_GAP)
			count_gap(analysis, span);
		else if (span->kind == SPAN_RUN || span->kind == SPAN_RUNNABLE)
			cpu_span(analysis, span);
		else if (span->kind == SPAN_BLOCKED || span->kind == SPAN_SAMPLE)
			waits_span(analysis, span);
		else if (span->kind != SPAN_DEADLOCK && is_gil(analysis, span->resource))
			gil_counts_span(analysis, span);
		if (span->kind == SPAN_BLOCKED || span->kind == SPAN_TURN)
			pauses_span(analysis, span);
		if (G_UNLIKELY(span->flags & SPAN_CUT))
			last_states_span(analysis, span);
		if (G_UNLIKELY(rules_want_span(&analysis->state->rules, span)))
			rules_span(&analysis->state->rules, analysis, span);
	}
	if (analysis->state->options.spans)
		analysis->state->options.spans(analysis->state->options.context, spans, count);
}

static void on_time(void *context, uint32_t thread, const struct thread_time *gain)
{
	struct analysis *analysis = context;

	thread_time_add(&THREAD_FIGURES(thread)->time, gain);
}

static void on_work(void *context, const struct work *work)
{
	struct analysis *analysis = context;

	if (!analysis_counts_thread(analysis, work->thread))
		return;
	work_figures_add(&analysis->work, work);
	rules_work(&analysis->state->rules, analysis, work);
}

struct analysis *analysis_create(const struct catalog *catalog,
                                 const struct analysis_options *options)
{
	struct analysis *analysis = g_new(struct analysis, 1);
	struct analysis_state *state = g_new(struct analysis_state, 1);

	*analysis = (struct analysis){
		.catalog = catalog,
		.gils = id_array_new(struct gil_figures),
		.threads = id_array_new(struct thread_figures),
		.blame = g_array_new(FALSE, FALSE, sizeof(struct blame)),
		.stalls = g_array_new(FALSE, FALSE, sizeof(struct stall)),
		.findings = g_array_new(FALSE, FALSE, sizeof(struct finding)),
		.state = state,
	};
	*state = (struct analysis_state){
		.options = *options,
		.pattern = g_strdup(options->threads),
		.gaps = g_array_new(FALSE, FALSE, sizeof(struct span)),
	};
	analysis->tracker = tracker_create(
		catalog, &(struct tracker_options){ options->window, on_spans, on_time,
	                                            state->pattern ? counts_thread : NULL, analysis,
	                                            on_work, options->chosen_marks });
	work_figures_init(&analysis->work);
	gil_counts_create(analysis);
	waits_create(analysis);
	pauses_create(analysis);
	last_states_create(analysis);
	blame_create(analysis);
	cpu_create(analysis, on_account);
	rules_init(&state->rules);
	return analysis;
}

void analysis_destroy(struct analysis *analysis)
{
	struct analysis_state *state = analysis->state;

	gil_counts_destroy(analysis);
	for (guint id = 0; id < analysis->threads->len; id++)
		g_clear_pointer(&THREAD_FIGURES(id)->cpus, g_array_unref);
	for (guint i = 0; i < analysis->findings->len; i++) {
		g_free(g_array_index(analysis->findings, struct finding, i).text);
		g_free(g_array_index(analysis->findings, struct finding, i).advice);
	}
	work_figures_deinit(&analysis->work);
	waits_destroy(analysis);
	pauses_destroy(analysis);
	last_states_destroy(analysis);
	blame_destroy(analysis);
	cpu_destroy(analysis);
	rules_deinit(&state->rules);
	tracker_destroy(analysis->tracker);
	g_free(state->pattern);
	GArray *arrays[] = { analysis->gils,   analysis->threads,  analysis->blame,
		             analysis->stalls, analysis->findings, state->gaps };
	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
		g_array_unref(arrays[i]);
	g_free(state);
	g_free(analysis);
}

/* Gives the tracker the events before `end` that it has not had. */
static void track_until(struct analysis *analysis, const struct event *end)
{
	struct analysis_state *state = analysis->state;

	if (end <= state->tracked)
		return;
	tracker_feed(analysis->tracker, state->tracked, end - state->tracked);
	state->tracked = end;
}

static void count_start(struct analysis *analysis, uint32_t id, uint64_t time)
{
	struct thread_figures *thread = THREAD_FIGURES(id);

	if (thread->ended)
		cpu_event(analysis, &(struct event){ time, 0, id, 0, EVENT_THREAD_START });
	if (thread->ended && thread->end >= analysis->start) {
		thread->absent_ns += time - thread->end;
		thread->successors++;
	} else {
		thread->start = time;
	}
	thread->seen = true;
	thread->ended = false;
}

/* Everything but takes and drops. Events before the window only set the scene. */
static void count_other(struct analysis *analysis, const struct event *event, uint32_t gil_id,
                        bool inside)
{
	struct thread_figures *thread = THREAD_FIGURES(event->thread);

	if (gil_id)
		gil_counts_event(analysis, event, inside);
	switch (event->kind) {
	case EVENT_THREAD_END:
		thread->ended = true;
		/* The next event with an id that threads share is the first of another thread. */
		thread->seen = catalog_thread(analysis->catalog, event->thread)->tid;
		thread->end = event->time;
		track_until(analysis, event + 1);
		cpu_thread_end(analysis, event->thread);
		break;
	case EVENT_WAIT:
	case EVENT_WAITING:
	case EVENT_WOKEN:
		if (gil_id ||
		    catalog_resource(analysis->catalog, event->resource)->kind != RESOURCE_STOP)
			break;
		track_until(analysis, event);
		cpu_event(analysis, event);
		break;
	case EVENT_FOUND:
		analysis->lost_events += inside ? event->value : 0;
		break;
	case EVENT_SWITCHES_LOST:
		analysis->lost_switches += inside ? event->value : 0;
		break;
	case EVENT_OWNER:
	case EVENT_WAKE:
	case EVENT_SAMPLE:
		last_states_event(analysis, event);
		break;
	case EVENT_COLLECTING:
		if (gil_id)
			break;
		track_until(analysis, event);
		pauses_collecting(analysis, event);
		break;
	case EVENT_NATIVE:
		blame_native(analysis, event);
		break;
	default:
		if (!event_traits[event->kind].is_reading)
			break;
		track_until(analysis, event);
		if (inside || event->kind == EVENT_AFFINITY)
			cpu_event(analysis, event);
	}
}

static void note_seen(struct analysis *analysis, const struct event *event, uint32_t gil_id)
{
	struct thread_figures *thread = THREAD_FIGURES(event->thread);
	struct gil_figures *gil = GIL_FIGURES(gil_id);

	if (G_UNLIKELY(!thread->seen))
		count_start(analysis, event->thread, event->time);
	if (G_UNLIKELY(!gil->seen)) {
		gil->seen = true;
		gil->start = event->time;
	}
}

#define GIL_TRAFFIC                                                                                \
	(KIND_BIT(EVENT_TAKE) | KIND_BIT(EVENT_DROP) | KIND_BIT(EVENT_WAIT) |                      \
	 KIND_BIT(EVENT_HOLD_STACK) | KIND_BIT(EVENT_WAIT_STACK))

/* Counts one event or more, and returns the next. */
static const struct event *count_events(struct analysis *analysis, const struct event *event,
                                        const struct event *end, bool inside)
{
	struct rules *rules = &analysis->state->rules;
	/* Entry 0 of the GILs, which is never shown, takes what concerns other resources. */
	uint32_t gil = is_gil(analysis, event->resource) ? event->resource : 0;
	uint64_t plain =
		(GIL_TRAFFIC & ~rules->event_kinds) | KIND_BIT(EVENT_TAKE) | KIND_BIT(EVENT_DROP);

	note_seen(analysis, event, gil);
	if (gil && plain >> event->kind & 1) {
		if (inside)
			return gil_counts_takes(analysis, event, end, plain);
		gil_counts_event(analysis, event, false);
		return event + 1;
	}
	count_other(analysis, event, gil, inside);
	if (G_UNLIKELY(rules_want_event(rules, event))) {
		track_until(analysis, event);
		rules_event(rules, analysis, event, inside);
	}
	return event + 1;
}

void analysis_feed(void *context, const struct event *events, size_t count)
{
	struct analysis *analysis = context;
	struct analysis_state *state = analysis->state;
	const struct event *first = events, *event = events;
	size_t inside = window_slice(state->options.window, &first, count);

	if (count && !state->started) {
		state->started = true;
		analysis->start = MAX(events->time, state->options.window.from);
	}
	analysis->events += inside;
	state->tracked = events;
	state->known_gil = 0;
	while (event < first)
		event = count_events(analysis, event, first, false);
	while (event < first + inside)
		event = count_events(analysis, event, first + inside, true);
	track_until(analysis, events + count);
	if (state->options.events)
		state->options.events(state->options.context, first, inside);
}

static void finish_thread(struct analysis *analysis, uint32_t id)
{
	struct thread_figures *thread = THREAD_FIGURES(id);
	GArray *gaps = analysis->state->gaps;

	thread->seen |= thread->ended;
	thread->seen &= narrow_life(analysis, thread->ended, &thread->start, &thread->end) && id;
	/* A forecast is of a whole run, to the end of its main thread. */
	if (catalog_is_main_thread(analysis->catalog, id) &&
	    (!thread->ended || analysis->state->options.window.to != UINT64_MAX))
		GIL_FIGURES(thread->gil)->forecast.known = false;
	thread_time_settle(&thread->time, thread_life(thread));
	for (guint i = 0; i < gaps->len; i++) {
		const struct span *gap = &g_array_index(gaps, struct span, i);
		uint64_t start = MAX(gap->start, thread->start), end = MIN(gap->end, thread->end);
		if (start < end && (!gap->resource || gap->resource == thread->gil))
			thread->lost_ns += end - start;
	}
}

void analysis_finish(struct analysis *analysis, uint64_t end)
{
	struct analysis_state *state = analysis->state;

	tracker_finish(analysis->tracker, end);
	analysis->end = MIN(end, state->options.window.to);
	analysis->start =
		MIN(state->started ? analysis->start : state->options.window.from, analysis->end);
	gil_counts_finish(analysis);
	for (guint id = 0; id < analysis->threads->len; id++)
		finish_thread(analysis, id);
	waits_finish(analysis);
	pauses_finish(analysis);
	blame_finish(analysis);
	cpu_finish(analysis);
	rules_finish(&state->rules, analysis);
}

struct analysis *analyse_trace(struct trace *trace, const struct analysis_options *options)
{
	struct analysis *analysis = analysis_create(trace_catalog(trace), options);

	analysis->state->started = true;
	analysis->start = MAX(options->window.from, trace_info(trace)->start);
	replay_events(trace, options->window, analysis->tracker, analysis_feed, analysis,
	              options->progress);
	analysis_finish(analysis, trace_info(trace)->end);
	return analysis;
}

bool analysis_has_gil(const struct analysis *analysis)
{
	for (uint32_t id = 1; id < analysis->gils->len; id++)
		if (GIL_FIGURES(id)->seen &&
		    !(catalog_resource(analysis->catalog, id)->flags & GIL_OFF))
			return true;
	return false;
}

bool analysis_is_complete(const struct analysis *analysis, const struct trace_info *info)
{
	bool sound = info->finished && !info->damaged_bytes && !analysis->lost_events &&
	             !analysis->lost_switches && !analysis->faults && !analysis->state->gaps->len &&
	             !json_array_size(json_object_get(catalog_facts(analysis->catalog), "notes"));

	for (guint id = 0; id < analysis->gils->len; id++)
		sound &= GIL_FIGURES(id)->switches == GIL_FIGURES(id)->interpreter_switches;
	return sound;
}
