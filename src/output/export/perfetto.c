/*
 * What each span and wake-up becomes in Perfetto. Spans arrive as they end, inner ones first, and
 * Perfetto nests slices of equal time in the order written; so those that could overlap get tracks
 * or lanes of their own.
 */
#include "analysis/rules/wording.h"
#include "output/export/export.h"
#include "output/export/perfetto_writer.h"

static const struct {
	enum track_kind track;
	const char *name; /* NULL when it depends on the span */
} kinds[SPAN_KINDS] = {
	[SPAN_HOLD] = { TRACK_THREAD, "holds the GIL" },
	[SPAN_WAIT] = { TRACK_THREAD, "waits for the GIL" },
	[SPAN_RUN] = { TRACK_THREAD, "runs" },
	[SPAN_RUNNABLE] = { TRACK_RUNNABLE, "waits for a CPU" },
	[SPAN_HELD_OFF_CPU] = { TRACK_OFF_CPU, "holds the GIL off the CPU" },
	[SPAN_COLLECT] = { TRACK_COLLECTOR, "collects garbage" },
	[SPAN_GAP] = { TRACK_GAPS, "events were lost" },
	[SPAN_BLAME] = { TRACK_BLAME, NULL },
	[SPAN_BLOCKED] = { TRACK_WAITS, NULL },
	[SPAN_TURN] = { TRACK_TURNS, NULL },
	[SPAN_OWNED] = { TRACK_OWNED, NULL },
	[SPAN_MARK] = { TRACK_MARKS, NULL },
};

struct cached_name {
	struct sum key; /* a kind of span, a site or resource, and whether it is idle */
	uint64_t id;
};

/* The lanes of one track, the one that has been free for longest first. */
struct lanes {
	struct sum key;
	GQueue ends; /* of lane_end */
};

struct lane_end {
	uint32_t lane;
	uint64_t time;
};

struct thread_notes {
	struct event wake;   /* its latest */
	uint64_t wait_start; /* of its latest wait for anything but a GIL */
};

struct scene {
	const struct export_job *job;
	const struct catalog *catalog;
	struct perfetto *perfetto;
	uint64_t fixed_names[SPAN_KINDS];
	struct sums *names, *lanes;
	GArray *threads;    /* of thread_notes */
	GArray *last_wakes; /* of event, by resource */
	uint64_t flows;
};

static char *describe_span(const struct scene *scene, const struct span *span, uint32_t subject)
{
	const struct resource_entry *resource = catalog_resource(scene->catalog, span->resource);
	const char *idle = span->flags & SPAN_IDLE ? "idle: " : "";

	if (span->kind == SPAN_BLAME)
		return catalog_place(scene->catalog, subject);
	if (span->kind == SPAN_MARK)
		return g_strdup(catalog_object(scene->catalog, span->resource));
	if (span->kind == SPAN_TURN && resource->kind == RESOURCE_WORLD)
		return g_strdup("stops the world");
	if (span->kind == SPAN_TURN && resource->kind == RESOURCE_LOOP)
		return g_strdup("turn of the event loop");
	if (resource->kind == RESOURCE_SLEEP)
		return g_strconcat(idle, "sleeps", NULL);

	g_autofree char *object = describe_object(scene->job->analysis, span->resource);
	return g_strconcat(idle, span->kind == SPAN_BLOCKED ? "waits for " : "holds ", object,
	                   NULL);
}

static uint64_t name_of(struct scene *scene, const struct span *span)
{
	if (kinds[span->kind].name) {
		uint64_t *id = &scene->fixed_names[span->kind];
		return *id = *id ?: perfetto_name(scene->perfetto, kinds[span->kind].name);
	}

	uint32_t subject = span->kind == SPAN_BLAME ? catalog_site(scene->catalog, span->stack)
	                                            : span->resource;
	struct cached_name *name =
		sums_at(scene->names, SUM_KEY(span->kind, subject, span->flags & SPAN_IDLE));
	if (!name->id) {
		g_autofree char *text = describe_span(scene, span, subject);
		name->id = perfetto_name(scene->perfetto, text);
	}
	return name->id;
}

static uint32_t choose_lane(struct scene *scene, const struct span *span)
{
	GQueue *ends =
		&((struct lanes *)sums_at(scene->lanes, SUM_KEY(span->kind, span->thread)))->ends;
	struct lane_end *end = g_queue_peek_head(ends);

	if (end && end->time <= span->start) {
		g_queue_pop_head(ends);
	} else {
		end = g_new(struct lane_end, 1);
		end->lane = ends->length;
	}
	end->time = span->end;
	g_queue_push_tail(ends, end);
	return end->lane;
}

static void explain(struct scene *scene, const struct span *span, uint64_t *arguments)
{
	struct perfetto *perfetto = scene->perfetto;

	if (span->kind == SPAN_BLOCKED)
		arguments[ARGUMENT_STATE] = perfetto_text(perfetto, state_name(span->state));
	if (span->culprit)
		arguments[ARGUMENT_CULPRIT] =
			perfetto_text(perfetto, catalog_thread_name(scene->catalog, span->culprit));
	arguments[ARGUMENT_CULPRIT_STACK] = perfetto_stack(perfetto, span_culprit_stack(span));
	arguments[ARGUMENT_IDLE] = span->flags & SPAN_IDLE;
	arguments[ARGUMENT_INNER] = span->flags & SPAN_INNER;
	arguments[ARGUMENT_SAMPLED] =
		catalog_resource(scene->catalog, span->resource)->flags & RESOURCE_SAMPLED;
}

/* False when its thread's own track shows the GIL instead. */
static bool write_run(struct scene *scene, const struct span *run)
{
	const char *name = catalog_thread_name(scene->catalog, run->thread);
	struct perfetto_event event = { { TRACK_CPU, .id = run->cpu },
		                        perfetto_name(scene->perfetto, name),
		                        .arguments[ARGUMENT_CUT] = run->flags & SPAN_CUT };

	perfetto_slice(scene->perfetto, &event, run->start, run->end);
	return !id_array_at(scene->job->analysis->threads, struct thread_figures, run->thread)->gil;
}

static void write_span(struct scene *scene, const struct span *span)
{
	enum track_kind track = kinds[span->kind].track;

	if (track == TRACK_NOTES || (span->kind == SPAN_RUN && !write_run(scene, span)))
		return;

	struct perfetto_event event = {
		{ track, .id = track >= TRACK_BLAME ? span->resource : span->thread },
		name_of(scene, span),
		.arguments = { [ARGUMENT_STACK] = perfetto_stack(scene->perfetto, span->stack),
		               [ARGUMENT_CAUSED] = span->kind == SPAN_BLAME ? span->weight : 0,
		               [ARGUMENT_REQUESTED] = span->flags & SPAN_REQUESTED,
		               [ARGUMENT_CUT] = span->flags & SPAN_CUT },
	};
	if (span->kind >= SPAN_BLOCKED) {
		event.track.lane = choose_lane(scene, span);
		explain(scene, span, event.arguments);
	}
	perfetto_slice(scene->perfetto, &event, span->start, span->end);
}

static void write_spans(void *context, const struct span *spans, size_t count)
{
	struct scene *scene = context;

	if (!ferror(scene->job->out))
		for (size_t i = 0; i < count; i++)
			write_span(scene, &spans[i]);
}

static struct thread_notes *notes_of(struct scene *scene, uint32_t thread)
{
	return id_array_at(scene->threads, struct thread_notes, thread);
}

/* Like objects can share a resource, so the latest wake on it may be for another waiter. */
static void write_flow(struct scene *scene, const struct event *woken)
{
	struct event wake = *id_array_at(scene->last_wakes, struct event, woken->resource);

	if (woken->value && wake.thread != woken->value)
		wake = notes_of(scene, woken->value)->wake;
	if (!wake.thread || wake.thread == woken->thread || wake.resource != woken->resource ||
	    wake.time < notes_of(scene, woken->thread)->wait_start)
		return;

	struct perfetto_event from = { { TRACK_WAKES, .id = wake.thread },
		                       perfetto_name(scene->perfetto, "wakes"),
		                       .arguments[ARGUMENT_STACK] =
		                               perfetto_stack(scene->perfetto, wake.value),
		                       .starts_flow = ++scene->flows };
	struct perfetto_event to = { { TRACK_WAKES, .id = woken->thread },
		                     perfetto_name(scene->perfetto, "is woken"),
		                     .ends_flow = scene->flows };
	perfetto_instant(scene->perfetto, &from, wake.time);
	perfetto_instant(scene->perfetto, &to, woken->time);
}

static void write_events(void *context, const struct event *events, size_t count)
{
	struct scene *scene = context;

	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind == EVENT_REQUEST) {
			struct perfetto_event request = {
				{ TRACK_REQUESTS, .id = event->thread },
				.name = perfetto_name(scene->perfetto, "asks for the GIL")
			};
			perfetto_instant(scene->perfetto, &request, event->time);
		} else if (event->kind == EVENT_WAIT &&
		           !catalog_is_gil(scene->catalog, event->resource)) {
			notes_of(scene, event->thread)->wait_start = event->time;
		} else if (event->kind == EVENT_WAKE) {
			notes_of(scene, event->thread)->wake = *event;
			*id_array_at(scene->last_wakes, struct event, event->resource) = *event;
		} else if (event->kind == EVENT_WOKEN) {
			write_flow(scene, event);
		}
	}
}

void export_perfetto(const struct export_job *job)
{
	struct scene scene = {
		.job = job,
		.catalog = job->catalog,
		.perfetto = perfetto_create(job->catalog, job->out),
		.names = sums_create(sizeof(struct cached_name)),
		.lanes = sums_create(sizeof(struct lanes)),
		.threads = id_array_new(struct thread_notes),
		.last_wakes = id_array_new(struct event),
	};

	for (const char *const *text = job->notes; *text; text++) {
		struct perfetto_event note = { { .kind = TRACK_NOTES },
			                       perfetto_name(scene.perfetto, "note"),
			                       .arguments[ARGUMENT_NOTE] =
			                               perfetto_text(scene.perfetto, *text) };
		perfetto_instant(scene.perfetto, &note, job->window.from);
	}
	export_replay(job, write_spans, write_events, &scene);

	g_autoptr(GPtrArray) tracks = sums_ranked(scene.lanes);
	for (guint i = 0; i < tracks->len; i++)
		g_queue_clear_full(&((struct lanes *)tracks->pdata[i])->ends, g_free);
	sums_destroy(scene.lanes);
	sums_destroy(scene.names);
	g_array_unref(scene.threads);
	g_array_unref(scene.last_wakes);
	perfetto_destroy(scene.perfetto);
}
