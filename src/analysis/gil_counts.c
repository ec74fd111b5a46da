#include "analysis/gil_counts.h"

#include "analysis/blame.h"
#include "analysis/cpu.h"

enum {
	THREADS_IN_CACHE = 128
};

struct gil_notes {
	bool ended, has_ticks;
	int cpu; /* of the last take after a wait, plus one */
	uint32_t holder;
	uint64_t ticks;
};

struct foreign_spans {
	struct histogram holds, waits;
};

struct gil_counts {
	GArray *gils;    /* of gil_notes */
	GArray *foreign; /* of foreign_spans, by thread */
};

#define GIL_NOTES(id) id_array_at(analysis->gil_counts->gils, struct gil_notes, id)

void gil_counts_create(struct analysis *analysis)
{
	analysis->gil_counts = g_new(struct gil_counts, 1);
	*analysis->gil_counts = (struct gil_counts){ id_array_new(struct gil_notes),
		                                     id_array_new(struct foreign_spans) };
}

void gil_counts_destroy(struct analysis *analysis)
{
	for (guint id = 0; id < analysis->gils->len; id++) {
		histogram_deinit(&GIL_FIGURES(id)->holds);
		histogram_deinit(&GIL_FIGURES(id)->waits);
	}
	for (guint id = 0; id < analysis->threads->len; id++) {
		histogram_deinit(&THREAD_FIGURES(id)->holds);
		histogram_deinit(&THREAD_FIGURES(id)->waits);
	}
	g_array_unref(analysis->gil_counts->gils);
	g_array_unref(analysis->gil_counts->foreign);
	g_free(analysis->gil_counts);
}

/*
 * A GIL's histograms are summed from its threads' at the end, which halves the work for a span.
 * Only a thread's spans under other GILs than its first are added twice.
 */
static void add_foreign_span(struct analysis *analysis, const struct span *span)
{
	struct gil_figures *gil = GIL_FIGURES(span->resource);
	struct foreign_spans *foreign =
		id_array_at(analysis->gil_counts->foreign, struct foreign_spans, span->thread);
	bool hold = span->kind == SPAN_HOLD;

	histogram_add(hold ? &gil->holds : &gil->waits, span->end - span->start);
	histogram_add(hold ? &foreign->holds : &foreign->waits, span->end - span->start);
}

static inline void add_span(struct analysis *analysis, struct thread_figures *thread,
                            struct histogram *histogram, const struct span *span)
{
	if (G_UNLIKELY(!thread->gil))
		thread->gil = span->resource;
	if (G_LIKELY(thread->gil == span->resource))
		histogram_add(histogram, span->end - span->start);
	else
		add_foreign_span(analysis, span);
}

void gil_counts_span(struct analysis *analysis, const struct span *span)
{
	struct thread_figures *thread = THREAD_FIGURES(span->thread);
	uint64_t length = span->end - span->start;

	if (span->kind == SPAN_HOLD) {
		add_span(analysis, thread, &thread->holds, span);
		if (span->flags & SPAN_CONTENDED) {
			struct gil_figures *gil = GIL_FIGURES(span->resource);

			if (span->flags & SPAN_REQUESTED) {
				thread->requested_drops++;
				gil->last_forced_drop = span->end;
			}
			gil->contended_ns += span->weight;
			thread->contended_ns += span->weight;
			blame_hold(analysis, span);
			if (span->weight >= ACCOUNTED_HOLD)
				cpu_hold(analysis, span);
		}
		thread->last_drop = span->end;
	} else if (span->kind == SPAN_WAIT) {
		/* One of no length only carries the weight of earlier waits. */
		if (!length && span->flags & SPAN_CUT)
			return;
		add_span(analysis, thread, &thread->waits, span);
		analysis->wait_ns += length;
		blame_wait(analysis, span);
	} else if (span->kind == SPAN_BLAME || span->kind == SPAN_COLLECT) {
		blame_piece(analysis, span);
	}
	if (span->kind == SPAN_COLLECT || span->kind == SPAN_HELD_OFF_CPU)
		cpu_span(analysis, span);
}

void gil_counts_prefetch(struct analysis *analysis, const struct span *spans, size_t count)
{
	if (analysis->threads->len < THREADS_IN_CACHE)
		return;
	blame_prefetch(analysis, spans, count);
	for (const struct span *span = spans; span < spans + count; span++) {
		const struct thread_figures *thread = THREAD_FIGURES(span->thread);
		histogram_prefetch(span->kind == SPAN_HOLD ? &thread->holds : &thread->waits,
		                   span->end - span->start);
	}
}

static void count_interval(struct gil_figures *gil, uint32_t us, bool inside)
{
	bool first = !gil->interval_us || !inside;

	gil->min_interval_us = first ? us : MIN(gil->min_interval_us, us);
	gil->max_interval_us = first ? us : MAX(gil->max_interval_us, us);
	gil->interval_us = us;
}

static void count_ticks(struct analysis *analysis, const struct event *event, bool inside)
{
	struct gil_notes *notes = GIL_NOTES(event->resource);

	if (inside && notes->has_ticks && event->value > notes->ticks) {
		GIL_FIGURES(event->resource)->ticks += event->value - notes->ticks;
		THREAD_FIGURES(notes->holder)->ticks += event->value - notes->ticks;
	}
	notes->has_ticks = true;
	notes->ticks = event->value;
}

void gil_counts_event(struct analysis *analysis, const struct event *event, bool inside)
{
	struct gil_figures *gil = GIL_FIGURES(event->resource);

	switch (event->kind) {
	case EVENT_TAKE:
	case EVENT_HOLDING:
		GIL_NOTES(event->resource)->holder = event->thread;
		break;
	case EVENT_RETRY:
		gil->retries += inside ? 1 + event->value : 0;
		break;
	case EVENT_REQUEST:
		gil->requests += inside;
		break;
	case EVENT_INTERVAL:
		count_interval(gil, MIN(event->value, UINT32_MAX), inside);
		break;
	case EVENT_TICKS:
		count_ticks(analysis, event, inside);
		break;
	case EVENT_FOUND:
		gil->lost_events += inside ? event->value : 0;
		break;
	case EVENT_RESOURCE_END:
		GIL_NOTES(event->resource)->ended = true;
		gil->end = event->time;
		break;
	default:
		break;
	}
}

/* Which kind comes next cannot be predicted, so the loop does not branch on it. */
const struct event *gil_counts_takes(struct analysis *analysis, const struct event *event,
                                     const struct event *end, uint64_t kinds)
{
	uint32_t id = event->resource, thread_count = analysis->threads->len;
	struct thread_figures *threads = THREAD_FIGURES(0);
	struct gil_notes notes = *GIL_NOTES(id);
	uint64_t takes = 0, switches = 0, counted = 0, moved = 0;

	for (; event < end && event->resource == id && kinds >> event->kind & 1 &&
	       event->thread < thread_count && threads[event->thread].seen;
	     event++) {
		struct thread_figures *thread = &threads[event->thread];
		uint64_t is_take = event->kind == EVENT_TAKE, value = event->value & -is_take;
		int cpu = take_cpu(value) + 1;

		thread->takes += is_take;
		takes += is_take;
		switches += take_switched(value);
		counted += take_counted(value);
		moved += (cpu != 0) & (notes.cpu != 0) & (cpu != notes.cpu);
		notes.cpu = cpu ?: notes.cpu;
		notes.holder = is_take ? event->thread : notes.holder;
		if (G_UNLIKELY(cpu > 63 || UINT64_C(1) << cpu >> 1 & ~thread->low_cpus))
			cpu_seen_on(analysis, event->thread, cpu - 1);
	}

	struct gil_figures *gil = GIL_FIGURES(id);
	gil->takes += takes;
	gil->switches += switches;
	gil->interpreter_switches += counted;
	gil->moved_takes += moved;
	*GIL_NOTES(id) = notes;
	return event;
}

static void finish_gil(struct analysis *analysis, uint32_t id)
{
	struct gil_figures *gil = GIL_FIGURES(id);
	struct gil_totals totals = tracker_totals(analysis->tracker, id);

	gil->seen &= narrow_life(analysis, GIL_NOTES(id)->ended, &gil->start, &gil->end) && id;
	gil->handover_ns = totals.handover_ns;
	gil->idle_ns = totals.idle_ns;
	gil->forecast = totals.forecast;
	analysis->handover_ns += totals.handover_ns;
	analysis->faults += totals.faults;
}

static void finish_thread(struct analysis *analysis, uint32_t id)
{
	struct thread_figures *thread = THREAD_FIGURES(id);
	struct foreign_spans *foreign =
		id_array_at(analysis->gil_counts->foreign, struct foreign_spans, id);

	histogram_merge(&GIL_FIGURES(thread->gil)->holds, &thread->holds);
	histogram_merge(&GIL_FIGURES(thread->gil)->waits, &thread->waits);
	histogram_merge(&thread->holds, &foreign->holds);
	histogram_merge(&thread->waits, &foreign->waits);
	histogram_deinit(&foreign->holds);
	histogram_deinit(&foreign->waits);
}

void gil_counts_finish(struct analysis *analysis)
{
	for (guint id = 0; id < analysis->gils->len; id++)
		if (GIL_FIGURES(id)->seen)
			finish_gil(analysis, id);
	for (guint id = 0; id < analysis->threads->len; id++)
		finish_thread(analysis, id);
}
