/* The report's loops[] and spans[]. */
#include "analysis/rules/wording.h"
#include "output/report/json.h"
#include "output/text/json_parts.h"
#include "trace/wall_clock.h"

#define NUMBER(value) ((json_int_t)MIN(value, INT64_MAX))

static json_t *percentiles_json(const struct histogram *histogram)
{
	if (!histogram->count)
		return json_null();
	return json_pack("{sI sI sI sI}", "p50_ns", NUMBER(histogram_percentile(histogram, 0.5)),
	                 "p90_ns", NUMBER(histogram_percentile(histogram, 0.9)), "p99_ns",
	                 NUMBER(histogram_percentile(histogram, 0.99)), "max_ns",
	                 NUMBER(histogram->max));
}

static json_t *text_or_null(const char *text)
{
	return text && *text ? json_string(text) : json_null();
}

/* `cause` is the one that explains it, or NULL. */
static json_t *work_json(const struct analysis *analysis, const struct work *work,
                         const struct cause *cause)
{
	const struct catalog *catalog = analysis->catalog;
	g_autofree char *started = wall_clock_format(catalog, work->start, WALL_CLOCK_ISO);
	g_autofree char *text = cause ? describe_work_cause(analysis, work, cause) : NULL;
	const struct cause *known = cause ?: &(struct cause){ 0 };

	return json_pack(
		"{sI so sI sb ss so sI so sI so so so}", "start_ns", NUMBER(work->start),
		"start_time", text_or_null(started), "duration_ns", NUMBER(work->end - work->start),
		"cut", work->cut, "thread", catalog_thread_name(catalog, work->thread), "time",
		time_json(&work->time), "collecting_ns", NUMBER(work->collecting_ns), "cause",
		text_or_null(text), "cause_ns", NUMBER(known->ns), "object",
		text_or_null(known->resource ? catalog_object(catalog, known->resource) : NULL),
		"site",
		activity_json(catalog, known->stack ? work->thread : 0, known->stack, known->state),
		"culprit",
		activity_json(
			catalog,
			known->culprit_stack || known->culprit != work->thread ? known->culprit : 0,
			known->culprit_stack, known->culprit_state));
}

static json_t *stall_json(const struct analysis *analysis, const struct work *turn)
{
	const struct catalog *catalog = analysis->catalog;
	const struct cause *cause = causes_largest(&turn->causes);
	uint32_t task = cause ? task_of_stack(catalog, cause->stack) : 0;
	json_t *stall = work_json(analysis, turn, cause);

	json_object_set_new(stall, "late_ns",
	                    turn->late_ns ? json_integer(NUMBER(turn->late_ns)) : json_null());
	json_object_set_new(
		stall, "task",
		text_or_null(
			catalog_frame(catalog, catalog_stack(catalog, task)->frame)->function));
	return stall;
}

json_t *loops_json(const struct analysis *analysis)
{
	const struct catalog *catalog = analysis->catalog;
	g_autoptr(GPtrArray) loops = sums_ranked(analysis->work.loops);
	json_t *list = json_array();

	for (guint i = 0; i < loops->len; i++) {
		const struct loop_figures *loop = loops->pdata[i];
		uint32_t id = loop->busy.key.ids[0];
		const struct thread_entry *thread = catalog_thread(catalog, id);
		json_t *stalls = json_array();

		for (guint each = 0; each < loop->stalls->len; each++)
			json_array_append_new(
				stalls, stall_json(analysis, &g_array_index(loop->stalls,
			                                                    struct work, each)));
		json_array_append_new(
			list,
			json_pack("{sI sI ss ss sI sI sI so so}", "pid",
		                  (json_int_t)catalog_process(catalog, thread->process)->pid, "tid",
		                  (json_int_t)thread->tid, "thread",
		                  catalog_thread_name(catalog, id), "type",
		                  catalog_resource(catalog, loop->resource)->type, "duration_ns",
		                  NUMBER(loop->end - loop->start), "busy_ns",
		                  NUMBER(loop->busy.total), "turns", NUMBER(loop->turns.count),
		                  "percentiles", percentiles_json(&loop->turns), "stalls", stalls));
	}
	return list;
}

static json_t *slowest_json(const struct analysis *analysis, const struct mark_figures *mark)
{
	json_t *list = json_array();

	for (guint i = 0; i < mark->slowest->len; i++) {
		const struct work *span = &g_array_index(mark->slowest, struct work, i);
		uint64_t usual_ns;
		json_t *slow = work_json(analysis, span,
		                         work_difference(span, mark_median(mark), &usual_ns));

		json_object_set_new(slow, "median_cause_ns", json_integer(NUMBER(usual_ns)));
		json_array_append_new(list, slow);
	}
	return list;
}

json_t *spans_json(const struct analysis *analysis)
{
	g_autoptr(GPtrArray) marks = sums_ranked(analysis->work.marks);
	json_t *list = json_array();

	for (guint i = 0; i < marks->len; i++) {
		const struct mark_figures *mark = marks->pdata[i];
		const struct work *median = mark_median(mark);

		json_array_append_new(
			list,
			json_pack("{ss sI sI sI so so so so}", "name",
		                  catalog_resource(analysis->catalog, mark->sum.key.ids[0])->name,
		                  "count", NUMBER(mark->sum.count), "cut", NUMBER(mark->cut),
		                  "duration_ns", NUMBER(mark->sum.total), "percentiles",
		                  percentiles_json(&mark->lengths), "time", time_json(&mark->time),
		                  "median",
		                  median ? work_json(analysis, median,
		                                     causes_largest(&median->causes))
		                         : json_null(),
		                  "slowest", slowest_json(analysis, mark)));
	}
	return list;
}
