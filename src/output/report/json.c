#include "output/report/json.h"

#include "analysis/pauses.h"
#include "output/dump/dump.h"
#include "output/text/phrases.h"
#include "trace/wall_clock.h"

struct subject {
	const struct analysis *analysis;
	const struct catalog *catalog;
	const struct trace_info *info;
};

static void set(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(object, key, value);
}

static json_t *number_if(bool known, uint64_t value)
{
	return known ? json_count(value) : json_null();
}

/* A gil-log has no times: there NAME_ns is null and NAME_ticks has the figure. */
static void set_time(const struct subject *c, json_t *object, const char *name, uint64_t value)
{
	char key[64];

	g_snprintf(key, sizeof(key), "%s_ns", name);
	set(object, key, number_if(!c->info->ticks_only, value));
	if (c->info->ticks_only) {
		g_snprintf(key, sizeof(key), "%s_ticks", name);
		set(object, key, json_count(value));
	}
}

static void set_spans(const struct subject *c, json_t *object, const struct histogram *holds,
                      const struct histogram *waits)
{
	set(object, "waits", json_count(waits->count));
	set_time(c, object, "held", holds->sum);
	set_time(c, object, "wait", waits->sum);
	set_time(c, object, "max_hold", holds->max);
	set_time(c, object, "max_wait", waits->max);
	for (const int *p = (const int[]){ 50, 90, 99, 0 }; *p; p++) {
		char name[16];
		g_snprintf(name, sizeof(name), "hold_p%d", *p);
		set_time(c, object, name, histogram_percentile(holds, *p / 100.0));
		g_snprintf(name, sizeof(name), "wait_p%d", *p);
		set_time(c, object, name, histogram_percentile(waits, *p / 100.0));
	}
}

static json_t *forecast_json(const struct catalog *catalog, const struct forecast *forecast)
{
	static const char *const limits[] = { [LIMIT_THREADS] = "threads",
		                              [LIMIT_LOCK] = "lock",
		                              [LIMIT_SERIAL] = "serial",
		                              [LIMIT_OUTSIDE] = "io" };

	return json_pack("{sf sf ss ss? so}", "cpus", forecast->cpus, "speedup_on_more_cpus",
	                 forecast->best_speedup, "limit", limits[forecast->limit], "lock",
	                 forecast->lock ? catalog_object(catalog, forecast->lock) : NULL, "site",
	                 frame_json(catalog, catalog_site(catalog, forecast->stack)));
}

static json_t *gil_json(const struct subject *c, uint32_t id)
{
	const struct gil_figures *gil = &g_array_index(c->analysis->gils, struct gil_figures, id);
	const struct resource_entry *entry = catalog_resource(c->catalog, id);
	uint64_t life = gil->end - gil->start;

	if (!gil->seen)
		return NULL;
	json_t *object =
		json_pack("{si sI ss sb sb sb sb}", "id", id, "pid",
	                  (json_int_t)catalog_process(c->catalog, entry->process)->pid, "python",
	                  entry->python, "subinterpreter", entry->flags & GIL_SUBINTERPRETER,
	                  "free_threaded", entry->flags & GIL_FREE_THREADED, "enabled",
	                  !(entry->flags & GIL_OFF), "stacks", !(entry->flags & GIL_NO_STACKS));
	set(object, "interval_us", number_if(gil->interval_us, gil->interval_us));
	set(object, "min_interval_us", number_if(gil->interval_us, gil->min_interval_us));
	set(object, "max_interval_us", number_if(gil->interval_us, gil->max_interval_us));
	set(object, "takes", json_count(gil->takes));
	set(object, "switches", json_count(gil->switches));
	set(object, "interpreter_switches",
	    number_if(!c->info->ticks_only, gil->interpreter_switches));
	set(object, "drop_requests", number_if(!c->info->ticks_only, gil->requests));
	set(object, "lost_events", json_count(gil->lost_events));
	set_time(c, object, "duration", life);
	set_time(c, object, "released", life - MIN(life, gil->holds.sum + gil->lost_ns));
	set_time(c, object, "handover", gil->handover_ns);
	bool forecast = gil->forecast.known && !(entry->flags & GIL_OFF);
	set(object, "speedup_without_gil",
	    forecast ? json_real(gil->forecast.speedup) : json_null());
	set(object, "forecast", forecast ? forecast_json(c->catalog, &gil->forecast) : json_null());
	set_spans(c, object, &gil->holds, &gil->waits);
	return object;
}

static bool sees_throttling(const struct subject *c)
{
	return !json_object_get(catalog_facts(c->catalog), "throttling_unseen");
}

static void set_cpu_figures(const struct subject *c, json_t *object,
                            const struct thread_figures *thread)
{
	json_t *cpus = thread->cpus ? json_array() : json_null();
	bool off_cpu = thread->has_switches || thread->has_cpu_time;

	set(object, "cpu_ns", number_if(thread->has_cpu_time, thread->cpu_ns));
	set(object, "runqueue_ns", number_if(thread->has_runqueue, thread->runqueue_ns));
	set(object, "held_off_cpu_ns", number_if(off_cpu, thread->held_off_cpu_ns));
	set(object, "held_preempted_ns", number_if(off_cpu, thread->held_preempted_ns));
	set(object, "held_throttled_ns",
	    number_if(off_cpu && sees_throttling(c), thread->held_throttled_ns));
	set(object, "held_blocked_ns", number_if(off_cpu, thread->held_blocked_ns));
	set(object, "migrations", number_if(thread->has_cpu_time, thread->migrations));
	for (guint i = 0; thread->cpus && i < thread->cpus->len; i++)
		json_array_append_new(cpus, json_count(g_array_index(thread->cpus, uint32_t, i)));
	set(object, "cpus", cpus);
	set(object, "affinity",
	    thread->affinity ? json_string(catalog_text(c->catalog, thread->affinity)->text)
	                     : json_null());
}

static json_t *thread_json(const struct subject *c, uint32_t id)
{
	const struct thread_figures *thread =
		&g_array_index(c->analysis->threads, struct thread_figures, id);
	const struct thread_entry *entry = catalog_thread(c->catalog, id);

	if (!thread->seen || !analysis_counts_thread(c->analysis, id))
		return NULL;
	json_t *object =
		json_pack("{si sI sI ss}", "id", id, "pid",
	                  (json_int_t)catalog_process(c->catalog, entry->process)->pid, "tid",
	                  (json_int_t)entry->tid, "name", catalog_thread_name(c->catalog, id));
	enum beam_role role = thread_in_erlang(c->catalog, id).role;
	set(object, "role", role == BEAM_NO_ROLE ? json_null() : json_string(beam_role_name(role)));
	set(object, "gil", number_if(thread->gil, thread->gil));
	set(object, "takes", json_count(thread->takes));
	set(object, "requested_drops", number_if(!c->info->ticks_only, thread->requested_drops));
	set(object, "ticks", number_if(c->info->has_ticks, thread->ticks));
	set_time(c, object, "start", thread->start);
	set_time(c, object, "duration", thread_life(thread));
	set_time(c, object, "released", thread_released_ns(thread));
	set_spans(c, object, &thread->holds, &thread->waits);
	set_cpu_figures(c, object, thread);
	set(object, "time", c->info->ticks_only ? json_null() : time_json(&thread->time));
	set(object, "threads", json_count(1 + thread->successors));
	set(object, "idle_ns", number_if(!c->info->ticks_only, thread->time.idle_ns));
	set(object, "sampled", json_boolean(thread->time.sampled));
	return object;
}

static json_t *blame_json(const struct subject *c, uint32_t index)
{
	const struct blame *blame = &g_array_index(c->analysis->blame, struct blame, index);
	json_t *object = site_json(c->catalog, blame->stack);

	json_set_thread(c->catalog, object, blame->thread);
	set_time(c, object, "wait", blame->wait_ns);
	set_time(c, object, "max_hold", blame->max_hold_ns);
	return object;
}

static json_t *stall_json(const struct subject *c, uint32_t index)
{
	const struct stall *stall = &g_array_index(c->analysis->stalls, struct stall, index);
	g_autofree char *text = phrase_stall(c->catalog, stall);
	json_t *object = json_object(), *culprit = site_json(c->catalog, stall->culprit_stack);

	json_set_thread(c->catalog, object, stall->thread);
	set_time(c, object, "start", stall->start);
	set_time(c, object, "wait", stall->wait_ns);
	set(object, "text", json_string(text));
	set(object, "at", site_json(c->catalog, stall->stack));
	json_set_thread(c->catalog, culprit, stall->culprit_thread);
	if (!stall->culprit_thread)
		set(culprit, "thread", json_string(""));
	set_time(c, culprit, "held", stall->culprit_ns);
	set(culprit, "native", frame_json(c->catalog, stall->culprit_native));
	set(culprit, "collecting", json_boolean(stall->collecting));
	set(object, "culprit", culprit);
	return object;
}

static json_t *wait_json(const struct catalog *catalog, const void *entry)
{
	const struct wait_row *row = entry;
	const struct span *wait = &row->longest;
	const struct resource_entry *resource = catalog_resource(catalog, wait->resource);
	json_t *object = json_pack(
		"{ss sb ss ss ss sb}", "state", state_name(wait->state), "idle",
		wait->flags & SPAN_IDLE, "object", catalog_object(catalog, wait->resource), "kind",
		resource_traits(wait->resource ? resource->kind : RESOURCE_KINDS)->name, "type",
		resource->type, "sampled", resource->flags & RESOURCE_SAMPLED);

	set(object, "count", json_count(row->sum.count));
	set(object, "wait_ns", json_count(row->sum.total));
	set(object, "max_wait_ns", json_count(row->sum.largest));
	set(object, "start_ns", json_count(wait->start));
	json_set_thread(catalog, object, wait->thread);
	set(object, "at", site_json(catalog, wait->stack));
	set(object, "owner",
	    activity_json(catalog, wait->responsible, wait->responsible_stack,
	                  wait->responsible_state));
	set(object, "culprit",
	    activity_json(catalog, wait->culprit, wait->culprit_stack, wait->culprit_state));
	return object;
}

static json_t *running_json(const struct catalog *catalog, const void *entry)
{
	const struct line_row *row = entry;
	json_t *object = site_json(catalog, row->stack);

	json_set_thread(catalog, object, row->thread);
	set(object, "running_ns", json_count(row->sum.total));
	set(object, "samples", json_count(row->sum.count));
	return object;
}

static json_t *rows_json(const struct catalog *catalog, const GPtrArray *rows,
                         json_t *(*item)(const struct catalog *, const void *))
{
	json_t *items = json_array();

	for (guint i = 0; i < rows->len; i++)
		json_array_append_new(items, item(catalog, rows->pdata[i]));
	return items;
}

static json_t *pause_json(const struct subject *c, uint32_t index)
{
	const struct pause *pause =
		&g_array_index(pauses_longest(c->analysis), struct pause, index);
	json_t *object = json_pack("{ss}", "reason", pause_reason_name(pause->reason));

	set(object, "start_ns", json_count(pause->start));
	set(object, "duration_ns", json_count(pause->end - pause->start));
	json_set_thread(c->catalog, object, pause->thread);
	set(object, "site", site_json(c->catalog, pause->stack));
	set(object, "stopping_ns", json_count(pause->stopping_ns));
	set(object, "last",
	    activity_json(c->catalog, pause->last_thread, pause->last_stack, STATE_RUNNING));
	set(object, "stopped", json_count(pause->stopped));
	set(object, "wait_ns", json_count(pause->wait_ns));
	return object;
}

static json_t *finding_json(const struct subject *c, uint32_t index)
{
	const struct finding *finding =
		&g_array_index(c->analysis->findings, struct finding, index);
	json_t *object = json_pack("{ss ss ss}", "kind", finding->kind, "text", finding->text,
	                           "advice", finding->advice);

	set(object, "cost_ns", json_count(finding->cost_ns));
	set(object, "cause", finding->cause ? json_string(finding->cause) : json_null());
	set(object, "thread",
	    finding->thread ? json_string(catalog_thread_name(c->catalog, finding->thread))
	                    : json_null());
	set(object, "site", frame_json(c->catalog, catalog_site(c->catalog, finding->stack)));
	set(object, "start_ns", number_if(finding->end, finding->start));
	set(object, "end_ns", number_if(finding->end, finding->end));
	return object;
}

static json_t *list(const struct subject *c, const GArray *array,
                    json_t *(*item)(const struct subject *, uint32_t))
{
	json_t *items = json_array();

	/* Appending NULL does nothing. */
	for (guint i = 0; i < array->len; i++)
		json_array_append_new(items, item(c, i));
	return items;
}

static json_t *notes_json(const struct subject *c)
{
	g_auto(GStrv) gaps = phrase_gaps(c->analysis, c->info);
	json_t *notes = json_array();

	for (char **gap = gaps; *gap; gap++)
		json_array_append_new(notes, json_string(*gap));
	return notes;
}

json_t *findings_json(const struct analysis *analysis)
{
	return list(&(struct subject){ analysis, analysis->catalog, NULL }, analysis->findings,
	            finding_json);
}

json_t *report_json(const struct analysis *analysis, const struct trace_info *info)
{
	const struct subject c = { analysis, analysis->catalog, info };
	g_autofree char *started = wall_clock_format(c.catalog, analysis->start, WALL_CLOCK_ISO);
	json_t *report = json_object();

	set(report, "complete", json_boolean(analysis_is_complete(analysis, info)));
	set(report, "notes", notes_json(&c));
	set(report, "axis", json_string(info->ticks_only ? "ticks" : "time"));
	set_time(&c, report, "start", analysis->start);
	set(report, "start_time", started ? json_string(started) : json_null());
	set_time(&c, report, "duration", analysis->end - analysis->start);
	set(report, "events", json_count(analysis->events));
	set(report, "lost_events", json_count(analysis->lost_events));
	set_time(&c, report, "wait", analysis->wait_ns);
	set_time(&c, report, "handover", analysis->handover_ns);
	set_time(&c, report, "throttled", analysis->throttled_ns);
	set(report, "findings", findings_json(analysis));
	if (!sees_throttling(&c))
		set(report, "throttled_ns", json_null());
	set(report, "gils", list(&c, analysis->gils, gil_json));
	set(report, "threads", list(&c, analysis->threads, thread_json));
	set(report, "blame", list(&c, analysis->blame, blame_json));
	set(report, "stalls", list(&c, analysis->stalls, stall_json));
	set(report, "waits", rows_json(c.catalog, analysis->waits, wait_json));
	set(report, "running", rows_json(c.catalog, analysis->running, running_json));
	set(report, "pauses", list(&c, pauses_longest(analysis), pause_json));
	set(report, "at_end", info->ticks_only ? json_null() : dump_threads_json(analysis));
	set(report, "loops", loops_json(analysis));
	set(report, "spans", spans_json(analysis));
	json_object_update_missing(report, catalog_facts(c.catalog));
	return report;
}
