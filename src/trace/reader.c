#include "trace/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/error.h"
#include "trace/folding.h"
#include "trace/format.h"
#include "trace/gil_log.h"

enum {
	BATCH = 1024
};

/* Later than any recording, and early enough that sums of times cannot overflow unnoticed. */
#define TIME_MAX (UINT64_C(1) << 56)

struct chunk {
	struct chunk_header header;
	uint64_t offset; /* of the payload */
	bool damaged;
};

struct trace {
	int fd;
	struct catalog *catalog;
	struct trace_info info;
	GArray *chunks; /* those with events, in order of time */
	ZSTD_DCtx *zstd;
	GByteArray *stored, *raw;

	guint next_chunk;
	struct chunk *chunk; /* being decoded */
	uint32_t index;
	bool following; /* the consumer knows every state as of `time` */
	struct cursor operands;
	uint64_t time, thread, resource; /* of the last event */
	uint64_t value_limits[VALUE_TEXT + 1];
	uint32_t *folded_ids; /* by the file's thread ids; NULL while those are used */
	struct event batch[BATCH];
};

static bool load_payload(struct trace *trace, const struct chunk *chunk)
{
	size_t stored = chunk->header.stored_size, raw = chunk->header.raw_size;

	g_byte_array_set_size(trace->stored, stored);
	g_byte_array_set_size(trace->raw, raw + 1);
	return pread(trace->fd, trace->stored->data, stored, chunk->offset) == (ssize_t)stored &&
	       ZSTD_decompressDCtx(trace->zstd, trace->raw->data, raw, trace->stored->data,
	                           stored) == raw;
}

static bool load_facts(struct trace *trace, size_t size)
{
	g_autoptr(json_t) facts = json_loadb((const char *)trace->raw->data, size, 0, NULL);
	return !json_object_update(catalog_facts(trace->catalog), facts);
}

static bool index_chunk(struct trace *trace, const struct chunk *chunk)
{
	const struct chunk_header *header = &chunk->header;

	switch (header->kind) {
	case CHUNK_EVENTS:
		if (header->start < trace->info.end || header->end < header->start ||
		    header->end > TIME_MAX || header->restated > header->count ||
		    header->count > header->raw_size / 3)
			return false;
		if (!trace->chunks->len)
			trace->info.start = header->start;
		trace->info.end = header->end;
		trace->info.events += header->count - header->restated;
		trace->info.has_ticks |= header->flags & CHUNK_HAS_TICKS;
		g_array_append_vals(trace->chunks, chunk, 1);
		return true;
	case CHUNK_CATALOG:
		return load_payload(trace, chunk) &&
		       catalog_decode(trace->catalog, trace->raw->data, header->raw_size);
	case CHUNK_FACTS:
		return load_payload(trace, chunk) && load_facts(trace, header->raw_size);
	case CHUNK_END:
		trace->info.finished = true;
		return true;
	default:
		return true;
	}
}

static bool header_is_sound(const struct chunk_header *header)
{
	return !memcmp(header->magic, CHUNK_MAGIC, sizeof(header->magic)) &&
	       header->checksum == chunk_checksum(header) &&
	       header->stored_size <= CHUNK_BYTES_MAX && header->raw_size <= CHUNK_BYTES_MAX;
}

/* The offset of the first sound chunk header from `offset` on, or `size`. */
static uint64_t find_header(int fd, uint64_t offset, uint64_t size, struct chunk_header *header)
{
	char block[1 << 16];

	for (size_t want = sizeof(*header);; want = sizeof(block)) {
		ssize_t got = pread(fd, block, want, offset);
		if (got < (ssize_t)sizeof(*header))
			return size;
		size_t starts = got - sizeof(*header) + 1;
		for (char *at = block; (at = memchr(at, CHUNK_MAGIC[0], block + starts - at));
		     at++) {
			memcpy(header, at, sizeof(*header));
			if (header_is_sound(header))
				return offset + (at - block);
		}
		offset += starts;
	}
}

static void scan(struct trace *trace, uint64_t offset, uint64_t size)
{
	while (offset < size) {
		struct chunk chunk = { 0 };
		uint64_t found = find_header(trace->fd, offset, size, &chunk.header);

		chunk.offset = found + sizeof(chunk.header);
		if (found >= size)
			return; /* a torn tail, which the missing end marker tells of */
		trace->info.damaged_bytes += found - offset;
		offset = chunk.offset + chunk.header.stored_size;
		if (offset <= size && !index_chunk(trace, &chunk))
			trace->info.damaged_bytes += offset - found;
	}
}

static bool read_header(int fd, struct file_header *header)
{
	return pread(fd, header, sizeof(*header), 0) == sizeof(*header) &&
	       !memcmp(header->magic, FILE_MAGIC, sizeof(header->magic));
}

/* Returns the descriptor of a trace, converting a gil-log to one, or -1. */
static int open_trace_file(const char *path, struct file_header *header, GError **error)
{
	const char *remedy = "Give a file that 'treadle record' wrote, or a gil-log.";
	FILE *file = fopen(path, "re");
	struct stat status;

	if (!file || fstat(fileno(file), &status)) {
		(void)error_set(error, "cannot read %s: %s\n%s", path, g_strerror(errno),
		                errno == EACCES ? "Only the user who recorded a trace can read it."
		                                : remedy);
		return -1;
	}
	g_autoptr(GError) log_error = NULL;
	int fd = -1;
	if (read_header(fileno(file), header))
		fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
	else if (S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode))
		fd = gil_log_convert(file, path, &log_error);
	fclose(file);

	if (fd >= 0 && read_header(fd, header))
		return fd;
	if (log_error)
		g_propagate_error(error, g_steal_pointer(&log_error));
	else if (S_ISFIFO(status.st_mode))
		(void)error_set(error,
		                "%s is a pipe that holds no gil-log\n"
		                "Save a trace to a file first.",
		                path);
	else
		(void)error_set(error, "%s is not a trace: %s\n%s", path,
		                S_ISDIR(status.st_mode) ? "it is a folder"
		                : status.st_size        ? "it does not start as one"
		                                        : "it is empty",
		                remedy);
	return -1;
}

static void check_references(struct trace *trace)
{
	uint64_t *limits = trace->value_limits;

	if (!catalog_drop_dangling(trace->catalog))
		catalog_note(trace->catalog,
		             "The trace is damaged: some of its threads or stacks name "
		             "what is not in it, and are shown as unknown.");
	limits[VALUE_NUMBER] = TIME_MAX;
	limits[VALUE_CPU] = UINT16_MAX + 1;
	limits[VALUE_THREAD] = catalog_size(trace->catalog, TABLE_THREAD);
	limits[VALUE_FRAME] = catalog_size(trace->catalog, TABLE_FRAME);
	limits[VALUE_STACK] = catalog_size(trace->catalog, TABLE_STACK);
	limits[VALUE_TEXT] = catalog_size(trace->catalog, TABLE_TEXT);
}

struct trace *trace_open_unfolded(const char *path, GError **error)
{
	struct file_header header;
	int fd = open_trace_file(path, &header, error);
	if (fd < 0)
		return NULL;
	if (header.version > FORMAT_VERSION || header.features) {
		(void)error_set(error,
		                "%s was written by a newer treadle (format %u)\n"
		                "Upgrade treadle to read it.",
		                path, header.version);
		close(fd);
		return NULL;
	}

	g_autoptr(trace_t) trace = g_new0(struct trace, 1);
	trace->fd = fd;
	trace->catalog = catalog_create();
	trace->chunks = g_array_new(FALSE, FALSE, sizeof(struct chunk));
	trace->zstd = ZSTD_createDCtx();
	trace->stored = g_byte_array_new();
	trace->raw = g_byte_array_new();
	scan(trace, MAX(header.size, sizeof(header)), lseek(fd, 0, SEEK_END));
	if (!trace->chunks->len) {
		/* NOLINTNEXTLINE(*.Malloc): the analyser ignores g_autoptr */
		(void)error_set(error,
		                "%s holds no events: it was cut short or is damaged\n"
		                "Record it again.",
		                path);
		return NULL;
	}
	check_references(trace);
	/* They have held the whole catalog, and from now on hold one chunk of events. */
	g_free(g_byte_array_steal(trace->stored, NULL));
	g_free(g_byte_array_steal(trace->raw, NULL));
	trace->info.ticks_only = catalog_counts_ticks(trace->catalog);
	trace_seek(trace, 0);
	return g_steal_pointer(&trace);
}

struct trace *trace_open(const char *path, GError **error)
{
	struct trace *trace = trace_open_unfolded(path, error);
	const struct event *events;

	if (!trace || catalog_size(trace->catalog, TABLE_THREAD) <= FOLD_ABOVE_THREADS)
		return trace;

	struct folding *folding = folding_create(trace->catalog);
	for (size_t count; (count = trace_read(trace, &events));)
		folding_feed(folding, events, count);
	trace->folded_ids = folding_finish(folding);
	trace_seek(trace, 0);
	return trace;
}

void trace_close(struct trace *trace)
{
	g_free(trace->folded_ids);
	close(trace->fd);
	catalog_destroy(trace->catalog);
	g_array_unref(trace->chunks);
	ZSTD_freeDCtx(trace->zstd);
	g_byte_array_unref(trace->stored);
	g_byte_array_unref(trace->raw);
	g_free(trace);
}

struct catalog *trace_catalog(const struct trace *trace)
{
	return trace->catalog;
}

const struct trace_info *trace_info(const struct trace *trace)
{
	return &trace->info;
}

void trace_seek(struct trace *trace, uint64_t time)
{
	guint low = 0, high = trace->chunks->len;

	/* The last chunk that starts before `time`: one that ends there may hold events of it. */
	while (high - low > 1) {
		guint middle = low + (high - low) / 2;
		if (g_array_index(trace->chunks, struct chunk, middle).header.start < time)
			low = middle;
		else
			high = middle;
	}
	trace->next_chunk = low;
	trace->chunk = NULL;
	trace->following = false;
	trace->time = g_array_index(trace->chunks, struct chunk, low).header.start;
}

/* Values that name something must name something that exists. */
static inline uint64_t checked_value(const struct trace *trace, int kind, uint64_t value)
{
	enum event_value type = event_traits[kind].value;

	if (value < trace->value_limits[type])
		return value;
	return type == VALUE_NUMBER ? TIME_MAX : 0;
}

/* Decodes the chunk's next `count` events into the batch. Returns how many it kept, or -1. */
static ssize_t decode(struct trace *trace, size_t count)
{
	const struct chunk_header *header = &trace->chunk->header;
	const uint8_t *ops = trace->raw->data + trace->index;
	const uint8_t *low = ops + header->count, *middle = low + header->count;
	uint32_t threads = trace->value_limits[VALUE_THREAD];
	uint32_t resources = catalog_size(trace->catalog, TABLE_RESOURCE);
	struct event *restrict out = trace->batch;
	struct cursor operands = trace->operands;
	uint64_t time = trace->time, thread = trace->thread, resource = trace->resource;

	for (size_t i = 0; i < count; i++) {
		uint64_t value = 0;
		uint8_t op = ops[i], kind = op & OP_KIND;

		time += low[i] | middle[i] << 8;
		if (op & OP_SUBJECT) {
			thread = cursor_varint(&operands);
			resource = cursor_varint(&operands);
		}
		if (op & OP_WIDE) {
			uint64_t high = cursor_varint(&operands);
			if (high > TIME_MAX >> 16 || (time += high << 16) > header->end)
				return -1;
			value = checked_value(trace, kind, cursor_varint(&operands));
		}
		/* A later release's kind may be about something that has no table here. */
		if (G_UNLIKELY(!event_traits[kind].name))
			continue;
		if (G_UNLIKELY(thread >= threads || resource >= resources))
			return -1;
		*out++ = (struct event){ time, value, thread, resource, kind };
	}
	if (operands.failed || time > header->end)
		return -1;
	trace->operands = operands;
	trace->time = time;
	trace->thread = thread;
	trace->resource = resource;
	trace->index += count;
	return out - trace->batch;
}

static size_t mark(struct trace *trace, enum event_kind kind)
{
	trace->following = kind == EVENT_RESUME;
	trace->batch[0] = (struct event){ .time = trace->time, .kind = kind };
	return 1;
}

static size_t give_up_chunk(struct trace *trace)
{
	if (!trace->chunk->damaged)
		trace->info.damaged_bytes += trace->chunk->header.stored_size;
	trace->chunk->damaged = true;
	trace->chunk = NULL;
	return mark(trace, EVENT_BREAK);
}

/* Returns how many events it put in the batch. */
static size_t enter_chunk(struct trace *trace)
{
	struct chunk *chunk = &g_array_index(trace->chunks, struct chunk, trace->next_chunk);
	const struct chunk_header *header = &chunk->header;

	if (trace->following && header->start > trace->time)
		return mark(trace, EVENT_BREAK);
	trace->next_chunk++;
	trace->chunk = chunk;
	if (!load_payload(trace, chunk))
		return give_up_chunk(trace);

	const uint8_t *raw = trace->raw->data;
	trace->operands =
		(struct cursor){ raw + 3 * (size_t)header->count, raw + header->raw_size, false };
	trace->time = header->start;
	trace->thread = trace->resource = 0;
	trace->index = 0;
	if (!trace->following) {
		trace->following = true;
		return trace->next_chunk > 1 ? mark(trace, EVENT_RESUME) : 0;
	}
	while (trace->index < header->restated)
		if (decode(trace, MIN(BATCH, header->restated - trace->index)) < 0)
			return give_up_chunk(trace);
	return 0;
}

size_t trace_read(struct trace *trace, const struct event **events)
{
	size_t count = 0;

	*events = trace->batch;
	while (!count) {
		if (!trace->chunk) {
			if (trace->next_chunk == trace->chunks->len)
				break;
			count = enter_chunk(trace);
		} else if (trace->index < trace->chunk->header.count) {
			ssize_t kept = decode(
				trace, MIN(BATCH, trace->chunk->header.count - trace->index));
			count = kept < 0 ? give_up_chunk(trace) : (size_t)kept;
		} else {
			trace->time = trace->chunk->header.end;
			trace->chunk = NULL;
		}
	}
	for (struct event *event = trace->batch; trace->folded_ids && event < trace->batch + count;
	     event++) {
		event->thread = trace->folded_ids[event->thread];
		if (event_traits[event->kind].value == VALUE_THREAD)
			event->value = trace->folded_ids[event->value];
	}
	return count;
}
