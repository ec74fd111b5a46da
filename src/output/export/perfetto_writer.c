#include "output/export/perfetto_writer.h"

#include "base/text.h"
#include "src/output/export/perfetto.pb-c.h"

enum {
	SEQUENCE = 1,
	STATE_CLEARED = 1,
	NEEDS_STATE = 2,
	STACK_DEPTH = 64,
};

static const char *const argument_names[ARGUMENTS] = {
	[ARGUMENT_STACK] = "stack",
	[ARGUMENT_NOTE] = "text",
	[ARGUMENT_STATE] = "state",
	[ARGUMENT_CULPRIT] = "culprit",
	[ARGUMENT_CULPRIT_STACK] = "culprit_stack",
	[ARGUMENT_CAUSED] = "caused_wait_ns",
	[ARGUMENT_REQUESTED] = "requested",
	[ARGUMENT_CUT] = "cut",
	[ARGUMENT_IDLE] = "idle",
	[ARGUMENT_INNER] = "inner",
	[ARGUMENT_SAMPLED] = "sampled",
};

static const char *const track_subjects[TRACK_KINDS] = {
	[TRACK_NOTES] = "treadle's notes",
	[TRACK_CPUS] = "CPUs",
	[TRACK_OFF_CPU] = "off the CPU",
	[TRACK_COLLECTOR] = "collector",
	[TRACK_RUNNABLE] = "run queue",
	[TRACK_REQUESTS] = "drop requests",
	[TRACK_WAITS] = "waits",
	[TRACK_WAKES] = "wake-ups",
	[TRACK_TURNS] = "turns",
	[TRACK_OWNED] = "locks that others waited for",
	[TRACK_MARKS] = "spans",
	[TRACK_BLAME] = "lines that others waited for",
	[TRACK_GAPS] = "gaps",
};

enum text_table {
	EVENT_NAMES,
	ARGUMENT_NAMES,
	ARGUMENT_TEXTS,
};

struct perfetto {
	const struct catalog *catalog;
	FILE *out;
	GHashTable *tracks;        /* the uuids described so far */
	GHashTable *names, *texts; /* to their ids; those of texts come after those of stacks */
	bool *stack_written;
	GByteArray *packed;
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
	                perfetto__trace__pack(&trace, perfetto->packed->data), perfetto->out);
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

static uint64_t intern_once(struct perfetto *perfetto, enum text_table table, GHashTable *known,
                            size_t first_id, const char *words)
{
	size_t id = GPOINTER_TO_SIZE(g_hash_table_lookup(known, words));

	if (!id) {
		g_autofree char *safe = text_printable(words);
		id = first_id + g_hash_table_size(known);
		g_hash_table_insert(known, g_strdup(words), GSIZE_TO_POINTER(id));
		intern(perfetto, table, id, safe);
	}
	return id;
}

uint64_t perfetto_name(struct perfetto *perfetto, const char *name)
{
	return intern_once(perfetto, EVENT_NAMES, perfetto->names, 1, name);
}

uint64_t perfetto_text(struct perfetto *perfetto, const char *text)
{
	return intern_once(perfetto, ARGUMENT_TEXTS, perfetto->texts,
	                   catalog_size(perfetto->catalog, TABLE_STACK) + 1, text);
}

uint64_t perfetto_stack(struct perfetto *perfetto, uint32_t stack)
{
	if (!stack || perfetto->stack_written[stack])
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

static uint64_t track_uuid(struct perfetto *perfetto, struct track track);

/* Also describes the track's parent, and links to it. */
static char *name_track(struct perfetto *perfetto, struct track track, uint64_t *parent)
{
	const struct catalog *catalog = perfetto->catalog;
	const char *subject = track_subjects[track.kind];

	if (track.kind == TRACK_PROCESS)
		return g_strdup(catalog_process(catalog, track.id)->name);
	if (track.kind == TRACK_THREAD) {
		track_uuid(perfetto,
		           (struct track){ TRACK_PROCESS,
		                           .id = catalog_thread(catalog, track.id)->process });
		return g_strdup(catalog_thread_name(catalog, track.id));
	}
	if (track.kind == TRACK_CPU) {
		*parent = track_uuid(perfetto, (struct track){ .kind = TRACK_CPUS });
		return g_strdup_printf("CPU %u", track.id);
	}
	if (track.kind > TRACK_THREAD && track.kind < TRACK_BLAME) {
		*parent = track_uuid(perfetto, (struct track){ TRACK_THREAD, .id = track.id });
		return g_strdup_printf("%s: %s", catalog_thread_name(catalog, track.id), subject);
	}
	if (!track.id)
		return g_strdup(subject);
	*parent = track_uuid(perfetto,
	                     (struct track){ TRACK_PROCESS,
	                                     .id = catalog_resource(catalog, track.id)->process });
	return catalog_is_gil(catalog, track.id)
	               ? g_strdup_printf("GIL %u: %s", track.id, subject)
	               : g_strdup_printf("%s: %s", catalog_object(catalog, track.id), subject);
}

static void describe_track(struct perfetto *perfetto, struct track which, uint64_t uuid)
{
	Perfetto__Track track = PERFETTO__TRACK__INIT;
	Perfetto__Process process = PERFETTO__PROCESS__INIT;
	Perfetto__Thread thread = PERFETTO__THREAD__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	g_autofree char *name = name_track(perfetto, which, &track.parent);
	g_autofree char *safe = text_printable(name);

	track.uuid = uuid;
	track.has_parent = track.parent != 0;
	if (which.kind == TRACK_PROCESS) {
		process.pid = catalog_process(perfetto->catalog, which.id)->pid;
		process.name = safe;
		track.process = &process;
	} else if (which.kind == TRACK_THREAD) {
		const struct thread_entry *entry = catalog_thread(perfetto->catalog, which.id);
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

static uint64_t track_uuid(struct perfetto *perfetto, struct track track)
{
	size_t uuid = ((size_t)track.lane << 32 | track.id) * TRACK_KINDS + track.kind + 1;

	if (g_hash_table_add(perfetto->tracks, GSIZE_TO_POINTER(uuid)))
		describe_track(perfetto, track, uuid);
	return uuid;
}

static void write_event(struct perfetto *perfetto, Perfetto__Event *event, uint64_t time)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	packet.has_timestamp = true;
	packet.timestamp = time;
	packet.event = event;
	write_packet(perfetto, &packet);
}

/* Returns its track's uuid. */
static uint64_t write_named(struct perfetto *perfetto, const struct perfetto_event *source,
                            Perfetto__Event__Type type, uint64_t time)
{
	Perfetto__Event event = PERFETTO__EVENT__INIT;
	Perfetto__Argument items[ARGUMENTS], *list[ARGUMENTS];

	for (int name = 1; name < ARGUMENTS; name++) {
		if (!source->arguments[name])
			continue;
		Perfetto__Argument *argument = list[event.n_arguments++] = &items[name];
		perfetto__argument__init(argument);
		argument->name_id = name;
		argument->has_text_id = name < ARGUMENT_CAUSED;
		argument->has_number = name == ARGUMENT_CAUSED;
		argument->has_flag = argument->flag = name > ARGUMENT_CAUSED;
		argument->text_id = argument->number = source->arguments[name];
	}
	event.arguments = list;
	event.type = type;
	event.track = track_uuid(perfetto, source->track);
	event.has_name_id = true;
	event.name_id = source->name;
	event.has_starts_flow = source->starts_flow != 0;
	event.starts_flow = source->starts_flow;
	event.has_ends_flow = source->ends_flow != 0;
	event.ends_flow = source->ends_flow;
	write_event(perfetto, &event, time);
	return event.track;
}

void perfetto_slice(struct perfetto *perfetto, const struct perfetto_event *event, uint64_t start,
                    uint64_t end)
{
	Perfetto__Event closing = PERFETTO__EVENT__INIT;

	closing.type = PERFETTO__EVENT__TYPE__END;
	closing.track = write_named(perfetto, event, PERFETTO__EVENT__TYPE__BEGIN, start);
	write_event(perfetto, &closing, end);
}

void perfetto_instant(struct perfetto *perfetto, const struct perfetto_event *event, uint64_t time)
{
	write_named(perfetto, event, PERFETTO__EVENT__TYPE__INSTANT, time);
}

struct perfetto *perfetto_create(const struct catalog *catalog, FILE *out)
{
	struct perfetto *perfetto = g_new(struct perfetto, 1);
	Perfetto__Packet first = PERFETTO__PACKET__INIT;

	*perfetto = (struct perfetto){
		.catalog = catalog,
		.out = out,
		.tracks = g_hash_table_new(NULL, NULL),
		.names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.stack_written = g_new0(bool, catalog_size(catalog, TABLE_STACK)),
		.packed = g_byte_array_new(),
	};
	first.sequence_flags = STATE_CLEARED;
	write_packet(perfetto, &first);
	for (int argument = 1; argument < ARGUMENTS; argument++)
		intern(perfetto, ARGUMENT_NAMES, argument, argument_names[argument]);
	return perfetto;
}

void perfetto_destroy(struct perfetto *perfetto)
{
	g_hash_table_destroy(perfetto->tracks);
	g_hash_table_destroy(perfetto->names);
	g_hash_table_destroy(perfetto->texts);
	g_free(perfetto->stack_written);
	g_byte_array_unref(perfetto->packed);
	g_free(perfetto);
}
