#include "output/view/figures.h"

#include "output/view/wording.h"

enum {
	DEADLOCKED_MAX = 4096,
	RANGE_CELLS = 4096,
	RANGE_BLOCKS = 200000,
};

static uint64_t length_of(const struct span *span)
{
	return span->end - span->start;
}

/* A wait for the outside world has no culprit to go to, and a server's are long. */
static void rank_wait(struct gathered *gathered, const struct span *wait)
{
	int at = STALLS_KEPT - 1;

	if (length_of(wait) <= length_of(&gathered->longest[at]) ||
	    wait->flags & (SPAN_IDLE | SPAN_INNER) ||
	    catalog_traits(gathered->zoom->catalog, wait->resource)->shape == SHAPE_OUTSIDE)
		return;
	for (; at && length_of(wait) > length_of(&gathered->longest[at - 1]); at--)
		gathered->longest[at] = gathered->longest[at - 1];
	gathered->longest[at] = *wait;
}

static void take_spans(void *context, const struct span *spans, size_t count)
{
	struct gathered *gathered = context;

	zoom_add_spans(gathered->zoom, spans, count);
	flames_add_spans(gathered->flames, spans, count);
	for (const struct span *span = spans; span < spans + count; span++)
		if (span->kind == SPAN_BLOCKED)
			rank_wait(gathered, span);
		else if (span->kind == SPAN_DEADLOCK && gathered->deadlocks->len < DEADLOCKED_MAX)
			g_array_append_vals(gathered->deadlocks, span, 1);
}

static void take_events(void *context, const struct event *events, size_t count)
{
	zoom_add_events(((struct gathered *)context)->zoom, events, count);
}

struct analysis_options gathered_init(struct gathered *gathered, struct zoom *zoom)
{
	*gathered =
		(struct gathered){ .zoom = zoom,
		                   .flames = flames_create(zoom->catalog),
		                   .deadlocks = g_array_new(FALSE, FALSE, sizeof(struct span)) };
	return (struct analysis_options){ .window = zoom->window,
		                          .spans = take_spans,
		                          .events = take_events,
		                          .context = gathered };
}

void gathered_deinit(struct gathered *gathered)
{
	zoom_destroy(gathered->zoom);
	flames_destroy(gathered->flames);
	g_array_unref(gathered->deadlocks);
}

json_t *totals_json(const struct zoom_row *row)
{
	json_t *totals = json_object();

	for (int kind = 0; kind < LANE_KINDS; kind++) {
		struct lane_total total = lane_total(&row->lanes[kind]);
		if (total.count)
			json_object_set_new(totals, lane_look(kind)->name,
			                    json_pack("[III]", (json_int_t)total.covered,
			                              (json_int_t)total.count,
			                              (json_int_t)total.longest));
	}
	return totals;
}

static json_t *stall_json(const struct stall *stall, struct names *names)
{
	struct instance instance = instance_of_stall(stall);
	json_t *wait = instance_json(&instance, names);
	const char *native = catalog_frame(names->catalog, stall->culprit_native)->function;
	g_autofree char *remark = stall->collecting ? g_strdup("collecting garbage")
	                          : *native         ? g_strconcat("in ", native, NULL)
	                                            : g_strdup("");

	json_object_set_new(wait, "held", json_integer((json_int_t)stall->culprit_ns));
	json_object_set_new(wait, "remark", printable_json(remark));
	return wait;
}

/* The longest waits of both sorts, merged. */
static json_t *stalls_json(const struct analysis *analysis, const struct span *waits,
                           struct names *names)
{
	json_t *list = json_array();

	for (guint next = 0; json_array_size(list) < STALLS_KEPT;) {
		const struct stall *stall =
			next < analysis->stalls->len
				? &g_array_index(analysis->stalls, struct stall, next)
				: NULL;
		if (stall && stall->wait_ns >= length_of(waits)) {
			json_array_append_new(list, stall_json(stall, names));
			next++;
		} else if (length_of(waits)) {
			struct instance instance = instance_of_wait(waits++);
			json_array_append_new(list, instance_json(&instance, names));
		} else {
			break;
		}
	}
	return list;
}

static json_t *findings_json(const struct analysis *analysis, const struct zoom *zoom,
                             struct names *names)
{
	json_t *list = json_array();

	for (guint i = 0; i < analysis->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(analysis->findings, struct finding, i);
		struct instance instance = instance_of_finding(finding, zoom);
		json_array_append_new(list, json_pack("{ss so so so}", "kind", finding->kind,
		                                      "text", printable_json(finding->text),
		                                      "advice", printable_json(finding->advice),
		                                      "instance", instance_json(&instance, names)));
	}
	return list;
}

/* A list of waits for each cycle. */
static json_t *deadlocks_json(const GArray *spans, struct names *names)
{
	json_t *cycles = json_array();

	for (guint next = 0; next < spans->len;) {
		const struct span *first = &g_array_index(spans, struct span, next);
		if (!first->weight || first->weight > spans->len - next)
			break;
		json_t *cycle = json_array();
		for (const struct span *span = first; span < first + first->weight;
		     span++, next++) {
			struct instance instance = instance_of_wait(span);
			json_array_append_new(cycle, instance_json(&instance, names));
		}
		json_array_append_new(cycles, cycle);
	}
	return cycles;
}

json_t *figures_json(const struct analysis *analysis, const struct gathered *gathered,
                     struct names *names)
{
	return json_pack("{so so so so}", "deadlocks", deadlocks_json(gathered->deadlocks, names),
	                 "stalls", stalls_json(analysis, gathered->longest, names), "findings",
	                 findings_json(analysis, gathered->zoom, names), "flames",
	                 flames_json(gathered->flames, analysis, names));
}

json_t *figures_of_range(struct trace *trace, struct window window, struct names *names)
{
	struct gathered gathered;
	struct analysis_options options = gathered_init(
		&gathered, zoom_create(trace_catalog(trace), window,
	                               (window.to - window.from) / RANGE_CELLS, RANGE_BLOCKS));
	g_autoptr(analysis_t) analysis = analyse_trace(trace, &options);
	json_t *figures = figures_json(analysis, &gathered, names), *threads = json_array();

	for (guint i = 0; i < gathered.zoom->rows->len; i++) {
		const struct zoom_row *row = gathered.zoom->rows->pdata[i];
		if (row->key.type == ROW_THREAD && row->key.id)
			json_array_append_new(
				threads,
				json_pack("{sI so}",
			                  NUMBER("thread", names_thread(names, row->key.id)),
			                  "totals", totals_json(row)));
	}
	json_object_set_new(figures, "threads", threads);
	gathered_deinit(&gathered);
	return figures;
}
