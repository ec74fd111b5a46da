#include "capture/probe/mark_reader.h"

#include "base/array.h"
#include "linux/remote_memory.h"
#include "trace/state.h"

struct open_mark {
	const struct lane_reader *source;
	uint64_t address;
	uint64_t value;
	uint32_t thread, name;
	struct open_mark *older; /* one span object may be entered many times at once */
};

struct mark_reader {
	struct ring_context *context;
	GArray *events;
	GHashTable *names;  /* to resources */
	GHashTable *open;   /* the newest of each address */
	GArray *task_slots; /* by thread: the address that holds its task's */
	uint32_t serial, open_count;
};

static guint hash_mark(gconstpointer key)
{
	const struct open_mark *mark = key;
	return (mark->address + (uintptr_t)mark->source) * 0x9e3779b97f4a7c15 >> 32;
}

static gboolean marks_equal(gconstpointer first, gconstpointer second)
{
	const struct open_mark *a = first, *b = second;
	return a->source == b->source && a->address == b->address;
}

struct mark_reader *mark_reader_create(struct ring_context *context, GArray *events)
{
	struct mark_reader reader = {
		.context = context,
		.events = events,
		.names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.open = g_hash_table_new(hash_mark, marks_equal),
		.task_slots = id_array_new(uint64_t),
	};
	return g_memdup2(&reader, sizeof(reader));
}

void mark_reader_destroy(struct mark_reader *reader)
{
	mark_reader_forget(reader, NULL, false, 0);
	g_hash_table_unref(reader->names);
	g_hash_table_unref(reader->open);
	g_array_unref(reader->task_slots);
	g_free(reader);
}

/* A name belongs to no process, so a server's workers add up. */
static uint32_t resource_named(struct mark_reader *reader, const char *name)
{
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(reader->names, name));

	if (id)
		return id;
	bool has_room = g_hash_table_size(reader->names) < MARK_NAMES_MAX;
	struct resource_entry entry = { .kind = RESOURCE_MARK,
		                        .name = has_room ? name : "(other names)" };
	id = catalog_intern(reader->context->catalog, TABLE_RESOURCE, &entry);
	if (has_room)
		g_hash_table_insert(reader->names, g_strdup(name), GUINT_TO_POINTER(id));
	return id;
}

static void emit(struct mark_reader *reader, struct event event)
{
	g_array_append_val(reader->events, event);
}

static void begin(struct mark_reader *reader, const struct wait_item *item, uint64_t time)
{
	const struct wait_record *record = &item->record;

	if (reader->open_count == STATE_MARKS_MAX) {
		catalog_note(reader->context->catalog,
		             "More than %d spans were open at once, and the rest are missing. Look "
		             "for one that is begun and never ended.",
		             STATE_MARKS_MAX);
		return;
	}
	struct open_mark *mark = g_new(struct open_mark, 1);
	*mark = (struct open_mark){
		.source = item->from,
		.address = record->address,
		.value = mark_value(++reader->serial, task_number(record->object), record->number),
		.thread = item->thread,
		.name = resource_named(reader, item->text ?: ""),
	};
	mark->older = g_hash_table_lookup(reader->open, mark);
	g_hash_table_add(reader->open, mark);
	reader->open_count++;
	*id_array_at(reader->task_slots, uint64_t, item->thread) = record->lock;
	emit(reader,
	     (struct event){ time, mark->value, item->thread, mark->name, EVENT_MARK_BEGIN });
}

/* The newest that the same task began, or else the newest. NULL for one older than the recording.
 */
static struct open_mark *take_open(struct mark_reader *reader, const struct wait_item *item)
{
	struct open_mark key = { .source = item->from, .address = item->record.address };
	struct open_mark *newest = g_hash_table_lookup(reader->open, &key), **link = &newest;

	if (!newest)
		return NULL;
	while (*link && mark_task((*link)->value) != task_number(item->record.object))
		link = &(*link)->older;
	link = *link ? link : &newest;
	struct open_mark *mark = *link;
	*link = mark->older;
	if (newest)
		g_hash_table_add(reader->open, newest);
	else
		g_hash_table_remove(reader->open, &key);
	reader->open_count--;
	return mark;
}

void mark_reader_add(struct mark_reader *reader, const struct wait_item *item, uint64_t time)
{
	if (item->record.kind == WAIT_MARK_BEGIN) {
		begin(reader, item, time);
		return;
	}
	g_autofree struct open_mark *mark = take_open(reader, item);
	if (mark)
		emit(reader,
		     (struct event){ time, mark->value, item->thread,
		                     item->text ? resource_named(reader, item->text) : mark->name,
		                     EVENT_MARK_END });
}

void mark_reader_forget(struct mark_reader *reader, const struct lane_reader *source, bool lost,
                        uint64_t time)
{
	GHashTableIter each;
	struct open_mark *mark;

	for (g_hash_table_iter_init(&each, reader->open);
	     g_hash_table_iter_next(&each, (void **)&mark, NULL);) {
		if (source && mark->source != source)
			continue;
		g_hash_table_iter_remove(&each);
		for (struct open_mark *older; mark; mark = older) {
			if (lost)
				emit(reader, (struct event){ time, mark->value, mark->thread, 0,
				                             EVENT_MARK_END });
			older = mark->older;
			reader->open_count--;
			g_free(mark);
		}
	}
}

uint32_t mark_reader_task(struct mark_reader *reader, int pid, uint32_t thread)
{
	uint64_t slot = *id_array_at(reader->task_slots, uint64_t, thread), task;

	return slot && reader->open_count && remote_read(pid, slot, &task, sizeof(task))
	               ? task_number(task)
	               : 0;
}
