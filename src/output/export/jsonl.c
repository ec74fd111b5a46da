/* One JSON object a line: the recording, its GILs and other resources, then every event. */
#include <stdlib.h>

#include "output/export/export.h"
#include "output/export/line.h"
#include "output/text/json_parts.h"

/* ASCII, so that no name can reach a terminal as a control or direction character. */
enum {
	STYLE = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY
};

struct jsonl {
	const struct export_job *job;
	char **threads; /* by id: the fields that name each */
	bool *stack_written;
};

static void write_object(const struct jsonl *jsonl, json_t *object)
{
	json_dumpf(object, jsonl->job->out, STYLE);
	fputc('\n', jsonl->job->out);
	json_decref(object);
}

static json_t *id_json(uint32_t id)
{
	return id ? json_integer(id) : json_null();
}

static json_t *resource_json(const struct catalog *catalog, uint32_t id)
{
	const struct resource_entry *entry = catalog_resource(catalog, id);
	const struct process_entry *process = catalog_process(catalog, entry->process);

	if (entry->kind == RESOURCE_GIL)
		return json_pack("{ss so so ss ss}", "kind", "gil", "gil", id_json(id), "pid",
		                 id_json(process->pid), "process", process->name, "python",
		                 entry->python);
	return json_pack("{ss so so ss ss ss ss sb}", "kind", "resource", "resource", id_json(id),
	                 "pid", id_json(process->pid), "process", process->name, "resource_kind",
	                 resource_traits(entry->kind)->name, "type", entry->type, "name",
	                 entry->name, "sampled", entry->flags & RESOURCE_SAMPLED);
}

static void write_heading(const struct jsonl *jsonl)
{
	const struct export_job *job = jsonl->job;
	json_t *notes = json_array();

	for (const char *const *note = job->notes; *note; note++)
		json_array_append_new(notes, json_string(*note));
	write_object(jsonl, json_pack("{ss sb sI sI so sO}", "kind", "trace", "complete",
	                              analysis_is_complete(job->analysis, trace_info(job->trace)),
	                              jsonl->job->axis.unit != AXIS_TIME ? "from_tick" : "from_ns",
	                              (json_int_t)job->window.from,
	                              jsonl->job->axis.unit != AXIS_TIME ? "to_tick" : "to_ns",
	                              (json_int_t)job->window.to, "notes", notes, "facts",
	                              catalog_facts(job->catalog)));

	for (uint32_t id = 1; id < catalog_size(job->catalog, TABLE_RESOURCE); id++)
		write_object(jsonl, resource_json(job->catalog, id));
}

static const char *thread_fields(const struct jsonl *jsonl, uint32_t id)
{
	if (!jsonl->threads[id]) {
		const struct catalog *catalog = jsonl->job->catalog;
		const struct thread_entry *thread = catalog_thread(catalog, id);
		g_autoptr(json_t) fields =
			json_pack("{so so ss}", "pid",
		                  id_json(catalog_process(catalog, thread->process)->pid), "tid",
		                  id_json(thread->tid), "thread", catalog_thread_name(catalog, id));
		jsonl->threads[id] = json_dumps(fields, STYLE | JSON_EMBED);
	}
	return jsonl->threads[id];
}

static void define_stack(const struct jsonl *jsonl, uint32_t stack)
{
	const struct catalog *catalog = jsonl->job->catalog;

	if (!stack || jsonl->stack_written[stack])
		return;
	jsonl->stack_written[stack] = true;
	write_object(jsonl, json_pack("{ss so so so}", "kind", "stack", "stack", id_json(stack),
	                              "site", frame_json(catalog, catalog_site(catalog, stack)),
	                              "frames", stack_json(catalog, stack)));
}

static char *add_field(char *at, const char *key, uint64_t value)
{
	return line_number(line_text(line_text(line_text(at, ",\""), key), "\":"), value);
}

static char *add_gil_value(char *at, const struct event *event)
{
	if (event->kind == EVENT_DROP && event->value)
		return line_text(at, ",\"requested\":true");
	if (event->kind == EVENT_TAKE && take_switched(event->value))
		at = line_text(at, ",\"switched\":true");
	if (event->kind == EVENT_TAKE && take_cpu(event->value) >= 0)
		at = add_field(at, "cpu", take_cpu(event->value));
	return at;
}

/* Spells out the values that are packed, or are ids that no line defines. */
static char *add_value(char *at, const struct catalog *catalog, const struct event *event,
                       bool of_gil)
{
	const char *name = event_traits[event->kind].value_name;
	uint64_t value = event->value;

	switch (event->kind) {
	case EVENT_TAKE:
	case EVENT_DROP:
	case EVENT_WAIT:
		if (of_gil)
			return add_gil_value(at, event);
		if (event->kind == EVENT_WAIT)
			return add_field(at, "stack", value);
		if (event->kind == EVENT_DROP &&
		    catalog_resource(catalog, event->resource)->kind == RESOURCE_LOOP)
			return add_field(at, "turns", value == LOOP_STOPPED ? 0 : turns_in(value));
		return at;
	case EVENT_WOKEN:
		return value ? add_field(at, "waker_tid", catalog_thread(catalog, value)->tid) : at;
	case EVENT_MARK_BEGIN:
	case EVENT_MARK_END:
	case EVENT_MARK_OPEN:
		at = add_field(at, "span", mark_serial(value));
		return mark_is_in_task(value) ? add_field(at, "task", mark_task(value)) : at;
	case EVENT_BACKLOG:
		return add_field(add_field(at, "jobs", backlog_jobs(value)), "workers",
		                 backlog_workers(value));
	default:
		return name ? add_field(at, name, value) : at;
	}
}

static void write_looked_up_value(const struct jsonl *jsonl, const struct event *event)
{
	const struct catalog *catalog = jsonl->job->catalog;
	bool native = event->kind == EVENT_NATIVE;
	g_autoptr(json_t) value = native ? frame_json(catalog, event->value)
	                                 : json_string(catalog_text(catalog, event->value)->text);

	fputs(native ? ",\"frame\":" : ",\"cpus\":", jsonl->job->out);
	json_dumpf(value, jsonl->job->out, STYLE);
}

static void write_events(void *context, const struct event *events, size_t count)
{
	const struct jsonl *jsonl = context;
	const struct catalog *catalog = jsonl->job->catalog;
	FILE *out = jsonl->job->out;

	if (ferror(out))
		return;
	for (const struct event *event = events; event < events + count; event++) {
		char line[256], *at = line;
		bool of_gil = catalog_is_gil(catalog, event->resource);
		const char *kind = event->kind == EVENT_RESOURCE_END && !of_gil
		                           ? "resource-end"
		                           : event_traits[event->kind].name;

		if (event_traits[event->kind].value == VALUE_STACK)
			define_stack(jsonl, event->value);
		at = line_text(line_text(at, "{\"kind\":\""), kind);
		at = add_field(line_text(at, "\""),
		               jsonl->job->axis.unit != AXIS_TIME ? "tick" : "time_ns",
		               event->time);
		if (event->resource)
			at = add_field(at, of_gil ? "gil" : "resource", event->resource);
		at = add_value(at, catalog, event, of_gil);
		if (event->thread)
			*at++ = ',';
		fwrite_unlocked(line, 1, at - line, out);
		if (event->thread)
			fputs_unlocked(thread_fields(jsonl, event->thread), out);
		if (event->kind == EVENT_NATIVE || event->kind == EVENT_AFFINITY)
			write_looked_up_value(jsonl, event);
		fputs_unlocked("}\n", out);
	}
}

void export_jsonl(const struct export_job *job)
{
	uint32_t threads = catalog_size(job->catalog, TABLE_THREAD);
	struct jsonl jsonl = {
		.job = job,
		.threads = g_new0(char *, threads),
		.stack_written = g_new0(bool, catalog_size(job->catalog, TABLE_STACK)),
	};

	write_heading(&jsonl);
	export_replay(job, NULL, write_events, &jsonl);
	for (uint32_t id = 0; id < threads; id++)
		free(jsonl.threads[id]);
	g_free(jsonl.threads);
	g_free(jsonl.stack_written);
}
