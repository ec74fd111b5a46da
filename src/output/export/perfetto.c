/*
 * Perfetto's own protobuf format. Spans arrive as they end, inner ones first, and Perfetto nests
 * slices of equal time in the order written; so each kind that could overlap has its own track.
 */
#include "base/text.h"
#include "output/export/export.h"
#include "src/output/export/perfetto.pb-c.h"

enum {
	SEQUENCE = 1,
	STATE_CLEARED = 1,
	NEEDS_STATE = 2,
	STACK_DEPTH = 64,
};

/* A track is one of these and the id of a process, thread, GIL or CPU. */
enum track_kind {
	TRACK_NOTES,
	TRACK_PROCESS,
	TRACK_THREAD,
	TRACK_OFF_CPU,
	TRACK_COLLECTOR,
	TRACK_RUNNABLE,
	TRACK_REQUESTS,
	TRACK_BLAME,
	TRACK_GAPS,
	TRACK_CPUS,
	TRACK_CPU,
	TRACK_KINDS,
};

/* The names of events; those of threads and of sites follow them. */
enum {
	NAME_REQUEST = SPAN_KINDS,
	NAME_NOTE,
	FIXED_NAMES,
};

static const char *const fixed_names[FIXED_NAMES] = {
	[SPAN_HOLD] = "holds the GIL",       [SPAN_WAIT] = "waits for the GIL",
	[SPAN_RUNNABLE] = "waits for a CPU", [SPAN_HELD_OFF_CPU] = "holds the GIL off the CPU",
	[SPAN_COLLECT] = "collects garbage", [SPAN_GAP] = "events were lost",
	[NAME_REQUEST] = "asks for the GIL", [NAME_NOTE] = "note",
};

enum argument {
	ARGUMENT_STACK = 1,
	ARGUMENT_CAUSED,
	ARGUMENT_REQUESTED,
	ARGUMENT_CUT,
	ARGUMENT_NOTE,
	ARGUMENTS,
};

static const char *const argument_names[ARGUMENTS] = {
	[ARGUMENT_STACK] = "stack",         [ARGUMENT_CAUSED] = "caused_wait_ns",
	[ARGUMENT_REQUESTED] = "requested", [ARGUMENT_CUT] = "cut",
	[ARGUMENT_NOTE] = "text",
};

enum text_table {
	EVENT_NAMES,
	ARGUMENT_NAMES,
	ARGUMENT_TEXTS,
};

struct perfetto {
	const struct export_job *job;
	const struct catalog *catalog;
	GHashTable *tracks; /* the uuids described so far */
	bool *named, *stack_written;
	uint32_t first_site_name;
	GByteArray *packed;
};

struct arguments {
	Perfetto__Argument items[ARGUMENTS], *list[ARGUMENTS];
	size_t count;
};

static void write_packet(struct perfetto *perfetto, Perfetto__Packet *packet)
{
	Perfetto__Trace trace = PERFETTO__TRACE__INIT;

	packet->sequence = SEQUENCE;
	packet->sequence_flags = packet->sequence_flags ?: NEEDS_STATE;
	trace.n_packet = 1;
	trace.packet = &packet;
	/* An event holds only numbers, so it fits without being measured. */
	if (!packet->event)
		g_byte_array_set_size(perfetto->packed,
		                      MAX(perfetto__trace__get_packed_size(&trace), 512));
	fwrite_unlocked(perfetto->packed->data, 1,
	                perfetto__trace__pack(&trace, perfetto->packed->data), perfetto->job->out);
}

static void intern(struct perfetto *perfetto, enum text_table table, uint64_t id, const char *words)
{
	Perfetto__Text text = PERFETTO__TEXT__INIT, *list = &text;
	Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	text.id = id;
	text.text = (char *)words;
	interned.event_names = interned.argument_names = interned.argument_texts = &list;
	interned.n_event_names = table == EVENT_NAMES;
	interned.n_argument_names = table == ARGUMENT_NAMES;
	interned.n_argument_texts = table == ARGUMENT_TEXTS;
	packet.interned = &interned;
	write_packet(perfetto, &packet);
}

static uint64_t name_id(struct perfetto *perfetto, uint32_t name)
{
	if (!perfetto->named[name]) {
		const struct catalog *catalog = perfetto->catalog;
		g_autofree char *text = NULL;

		if (name < FIXED_NAMES)
			text = g_strdup(fixed_names[name]);
		else if (name < perfetto->first_site_name)
			text = g_strdup(catalog_thread_name(catalog, name - FIXED_NAMES));
		else
			text = catalog_place(catalog, name - perfetto->first_site_name);
		g_autofree char *safe = text_printable(text);
		intern(perfetto, EVENT_NAMES, name + 1, safe);
		perfetto->named[name] = true;
	}
	return name + 1;
}

static uint64_t stack_id(struct perfetto *perfetto, uint32_t stack)
{
	if (perfetto->stack_written[stack])
		return stack;

	g_autoptr(GString) text = g_string_new(NULL);
	uint32_t at = stack;
	for (int depth = 0; at && depth < STACK_DEPTH; depth++) {
		const struct stack_entry *entry = catalog_stack(perfetto->catalog, at);
		const struct frame_entry *frame = catalog_frame(perfetto->catalog, entry->frame);
		g_autofree char *function = text_printable(frame->function);
		g_autofree char *file = text_printable(frame->file);
		g_string_append_printf(text, "%s%s (%s:%u)", depth ? "\n" : "", function, file,
		                       frame->line);
		at = entry->caller;
	}
	if (at)
		g_string_append(text, "\n...");
	intern(perfetto, ARGUMENT_TEXTS, stack, text->str);
	perfetto->stack_written[stack] = true;
	return stack;
}

static uint64_t track_uuid(struct perfetto *perfetto, enum track_kind kind, uint32_t id);

static char *name_thread_track(struct perfetto *perfetto, Perfetto__Track *track, uint32_t thread,
                               const char *subject)
{
	track->parent = track_uuid(perfetto, TRACK_THREAD, thread);
	return g_strdup_printf("%s: %s", catalog_thread_name(perfetto->catalog, thread), subject);
}

static char *name_gil_track(struct perfetto *perfetto, Perfetto__Track *track, uint32_t gil,
                            const char *subject)
{
	if (!gil)
		return g_strdup(subject);
	track->parent = track_uuid(perfetto, TRACK_PROCESS,
	                           catalog_resource(perfetto->catalog, gil)->process);
	return g_strdup_printf("GIL %u: %s", gil, subject);
}

/* Also describes the track's parent, and links to it. */
static char *name_track(struct perfetto *perfetto, Perfetto__Track *track, enum track_kind kind,
                        uint32_t id)
{
	switch (kind) {
	case TRACK_PROCESS:
		return g_strdup(catalog_process(perfetto->catalog, id)->name);
	case TRACK_THREAD:
		track_uuid(perfetto, TRACK_PROCESS, catalog_thread(perfetto->catalog, id)->process);
		return g_strdup(catalog_thread_name(perfetto->catalog, id));
	case TRACK_OFF_CPU:
		return name_thread_track(perfetto, track, id, "off the CPU");
	case TRACK_COLLECTOR:
		return name_thread_track(perfetto, track, id, "collector");
	case TRACK_RUNNABLE:
		return name_thread_track(perfetto, track, id, "run queue");
	case TRACK_REQUESTS:
		return name_thread_track(perfetto, track, id, "drop requests");
	case TRACK_BLAME:
		return name_gil_track(perfetto, track, id, "lines that others waited for");
	case TRACK_GAPS:
		return name_gil_track(perfetto, track, id, "gaps");
	case TRACK_CPUS:
		return g_strdup("CPUs");
	case TRACK_CPU:
		track->parent = track_uuid(perfetto, TRACK_CPUS, 0);
		return g_strdup_printf("CPU %u", id);
	default:
		return g_strdup("treadle's notes");
	}
}

static void describe_track(struct perfetto *perfetto, enum track_kind kind, uint32_t id,
                           uint64_t uuid)
{
	Perfetto__Track track = PERFETTO__TRACK__INIT;
	Perfetto__Process process = PERFETTO__PROCESS__INIT;
	Perfetto__Thread thread = PERFETTO__THREAD__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	g_autofree char *name = name_track(perfetto, &track, kind, id);
	g_autofree char *safe = text_printable(name);

	track.uuid = uuid;
	track.has_parent = track.parent != 0;
	if (kind == TRACK_PROCESS) {
		process.pid = catalog_process(perfetto->catalog, id)->pid;
		process.name = safe;
		track.process = &process;
	} else if (kind == TRACK_THREAD) {
		const struct thread_entry *entry = catalog_thread(perfetto->catalog, id);
		thread.pid = catalog_process(perfetto->catalog, entry->process)->pid;
		thread.tid = entry->tid;
		thread.name = safe;
		track.thread = &thread;
	} else {
		track.name = safe;
	}
	packet.track = &track;
	write_packet(perfetto, &packet);
}

static uint64_t track_uuid(struct perfetto *perfetto, enum track_kind kind, uint32_t id)
{
	size_t uuid = (size_t)id * TRACK_KINDS + kind + 1;

	if (g_hash_table_add(perfetto->tracks, GSIZE_TO_POINTER(uuid)))
		describe_track(perfetto, kind, id, uuid);
	return uuid;
}

static void add_argument(struct arguments *arguments, enum argument name, uint64_t value)
{
	Perfetto__Argument *argument = &arguments->items[arguments->count];

	perfetto__argument__init(argument);
	argument->name_id = name;
	argument->has_text_id = name == ARGUMENT_STACK || name == ARGUMENT_NOTE;
	argument->has_number = name == ARGUMENT_CAUSED;
	argument->has_flag = !argument->has_text_id && !argument->has_number;
	argument->text_id = argument->number = value;
	argument->flag = true;
	arguments->list[arguments->count++] = argument;
}

static void write_event(struct perfetto *perfetto, Perfetto__Event__Type type, uint64_t time,
                        uint64_t track, uint64_t name, struct arguments *arguments)
{
	Perfetto__Event event = PERFETTO__EVENT__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	event.type = type;
	event.track = track;
	event.has_name_id = name != 0;
	event.name_id = name;
	if (arguments) {
		event.n_arguments = arguments->count;
		event.arguments = arguments->list;
	}
	packet.has_timestamp = true;
	packet.timestamp = time;
	packet.event = &event;
	write_packet(perfetto, &packet);
}

static void write_span(struct perfetto *perfetto, const struct span *span)
{
	static const enum track_kind tracks[SPAN_KINDS] = {
		[SPAN_HOLD] = TRACK_THREAD,
		[SPAN_WAIT] = TRACK_THREAD,
		[SPAN_RUN] = TRACK_CPU,
		[SPAN_RUNNABLE] = TRACK_RUNNABLE,
		[SPAN_HELD_OFF_CPU] = TRACK_OFF_CPU,
		[SPAN_COLLECT] = TRACK_COLLECTOR,
		[SPAN_GAP] = TRACK_GAPS,
		[SPAN_BLAME] = TRACK_BLAME,
	};
	uint32_t owner = span->thread, name = span->kind;
	struct arguments arguments;

	if (span->kind > SPAN_BLAME)
		return;
	arguments.count = 0;
	if (span->kind == SPAN_RUN) {
		owner = span->cpu;
		name = FIXED_NAMES + span->thread;
	} else if (span->kind == SPAN_GAP) {
		owner = span->resource;
	} else if (span->kind == SPAN_BLAME) {
		owner = span->resource;
		name = perfetto->first_site_name + catalog_site(perfetto->catalog, span->stack);
		add_argument(&arguments, ARGUMENT_CAUSED, span->weight);
	}
	if (span->stack)
		add_argument(&arguments, ARGUMENT_STACK, stack_id(perfetto, span->stack));
	if (span->flags & SPAN_REQUESTED)
		add_argument(&arguments, ARGUMENT_REQUESTED, 1);
	if (span->flags & SPAN_CUT)
		add_argument(&arguments, ARGUMENT_CUT, 1);

	uint64_t track = track_uuid(perfetto, tracks[span->kind], owner);
	write_event(perfetto, PERFETTO__EVENT__TYPE__BEGIN, span->start, track,
	            name_id(perfetto, name), &arguments);
	write_event(perfetto, PERFETTO__EVENT__TYPE__END, span->end, track, 0, NULL);
}

static void write_spans(void *context, const struct span *spans, size_t count)
{
	struct perfetto *perfetto = context;

	if (!ferror(perfetto->job->out))
		for (size_t i = 0; i < count; i++)
			write_span(perfetto, &spans[i]);
}

static void write_requests(void *perfetto, const struct event *events, size_t count)
{
	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind != EVENT_REQUEST)
			continue;
		uint64_t track = track_uuid(perfetto, TRACK_REQUESTS, event->thread);
		write_event(perfetto, PERFETTO__EVENT__TYPE__INSTANT, event->time, track,
		            name_id(perfetto, NAME_REQUEST), NULL);
	}
}

static void write_heading(struct perfetto *perfetto)
{
	const struct export_job *job = perfetto->job;
	Perfetto__Packet first = PERFETTO__PACKET__INIT;
	uint64_t text = catalog_size(job->catalog, TABLE_STACK);

	first.sequence_flags = STATE_CLEARED;
	write_packet(perfetto, &first);
	for (int argument = 1; argument < ARGUMENTS; argument++)
		intern(perfetto, ARGUMENT_NAMES, argument, argument_names[argument]);
	for (const char *const *note = job->notes; *note; note++) {
		g_autofree char *safe = text_printable(*note);
		struct arguments arguments = { .count = 0 };
		uint64_t track = track_uuid(perfetto, TRACK_NOTES, 0);

		intern(perfetto, ARGUMENT_TEXTS, ++text, safe);
		add_argument(&arguments, ARGUMENT_NOTE, text);
		write_event(perfetto, PERFETTO__EVENT__TYPE__INSTANT, job->window.from, track,
		            name_id(perfetto, NAME_NOTE), &arguments);
	}
}

void export_perfetto(const struct export_job *job)
{
	uint32_t first_site_name = FIXED_NAMES + catalog_size(job->catalog, TABLE_THREAD);
	struct perfetto perfetto = {
		.job = job,
		.catalog = job->catalog,
		.tracks = g_hash_table_new(NULL, NULL),
		.named = g_new0(bool, first_site_name + catalog_size(job->catalog, TABLE_FRAME)),
		.stack_written = g_new0(bool, catalog_size(job->catalog, TABLE_STACK)),
		.first_site_name = first_site_name,
		.packed = g_byte_array_new(),
	};

	write_heading(&perfetto);
	export_replay(job, write_spans, write_requests, &perfetto);
	g_hash_table_destroy(perfetto.tracks);
	g_free(perfetto.named);
	g_free(perfetto.stack_written);
	g_byte_array_unref(perfetto.packed);
}
