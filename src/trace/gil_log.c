/*
 * "take" is printed by the holder and "busy" under the GIL's mutex, so their ticks are exact and
 * never fall. "drop" is printed after the GIL has gone, perhaps after the next holder has run for
 * a while. No tick passes while nobody holds the GIL, so the next "take" says when that hold ended.
 */
#include "trace/gil_log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/error.h"
#include "trace/gil_line.h"
#include "trace/writer.h"

struct log_thread {
	int64_t ident;
	uint32_t id;
	uint64_t waiting_in; /* the stretch in which it began to wait; 0 when it does not wait */
};

struct converter {
	const char *path;
	GError *error;
	struct catalog *catalog;
	struct encoder *encoder;
	struct writer *writer;
	uint32_t process, gil;
	GHashTable *threads;

	/* A line waits here until the next one shows that its tick is in order. */
	struct gil_line pending;
	bool has_pending;
	int64_t last_taker; /* as of the pending line */
	bool has_taker;

	bool started;
	int64_t printed; /* the last tick as it was printed */
	uint64_t now;    /* the same, unwrapped */
	uint32_t interval, holder, last_holder, waiters;
	uint64_t stretch; /* counts from 1, and rises at each gap */
	uint64_t lost;    /* lines in the open gap */
};

static void emit(struct converter *log, enum event_kind kind, uint32_t thread, uint64_t value)
{
	struct event event = { .time = log->now,
		               .value = value,
		               .thread = thread,
		               .resource = log->gil,
		               .kind = kind };
	encoder_add(log->encoder, &event, 1);
}

/* The counter is a C int, so a fall of more than half its range is a wrap. */
static int64_t ticks_between(int64_t from, int64_t to)
{
	if (from <= INT32_MAX && to <= INT32_MAX && to - from < INT32_MIN)
		return to - from + (INT64_C(1) << 32);
	return to - from;
}

static bool is_in_order(const struct converter *log, const struct gil_line *line)
{
	return !log->started || ticks_between(log->printed, line->tick) >= 0;
}

static void lose_lines(struct converter *log, uint32_t count)
{
	if (!log->started)
		return;
	if (!log->lost)
		emit(log, EVENT_LOST, 0, 0);
	log->lost += count;
	log->holder = log->waiters = 0;
	log->stretch++;
}

static void end_gap(struct converter *log)
{
	if (log->lost)
		emit(log, EVENT_FOUND, 0, log->lost);
	log->lost = 0;
}

static struct log_thread *find_thread(struct converter *log, int64_t ident)
{
	struct log_thread *thread = g_hash_table_lookup(log->threads, &ident);
	if (thread)
		return thread;

	char name[24];
	g_snprintf(name, sizeof(name), "%" PRId64, ident);
	struct thread_entry entry = { .process = log->process,
		                      .tid = ident > 0 && ident <= UINT32_MAX ? ident : 0,
		                      .name = name };
	thread = g_new(struct log_thread, 1);
	*thread = (struct log_thread){ .ident = ident,
		                       .id = catalog_add(log->catalog, TABLE_THREAD, &entry) };
	g_hash_table_insert(log->threads, &thread->ident, thread);
	return thread;
}

static void advance(struct converter *log, int64_t tick)
{
	uint64_t before = log->now;

	if (log->started) {
		log->now += ticks_between(log->printed, tick);
	} else {
		log->now = tick < 0 ? (uint32_t)tick : (uint64_t)tick;
		encoder_flush(log->encoder, log->now);
	}
	end_gap(log);
	if (!log->started || log->now != before)
		emit(log, EVENT_TICKS, 0, log->now);
	log->printed = tick;
	log->started = true;
}

static void drop(struct converter *log)
{
	/* Blame is settled when a hold's stack arrives, even an unknown one. */
	if (log->holder && log->waiters)
		emit(log, EVENT_HOLD_STACK, log->holder, 0);
	if (log->holder)
		emit(log, EVENT_DROP, log->holder, 0);
	log->holder = 0;
}

static bool apply(struct converter *log, const struct gil_line *line)
{
	struct log_thread *thread = find_thread(log, line->thread);

	advance(log, line->tick);
	if (!thread->id || log->now >> 56)
		return error_set(&log->error,
		                 "%s, line %" PRIu64 ": more threads or ticks than a trace holds\n"
		                 "Split the log, and open one part.",
		                 log->path, line->number);
	if (line->interval && line->interval != log->interval)
		emit(log, EVENT_INTERVAL, 0, log->interval = line->interval);

	if (line->verb == GIL_TAKE) {
		bool switched = thread->id != log->last_holder;
		drop(log);
		emit(log, EVENT_TAKE, thread->id, take_value(switched, -1, switched));
		log->holder = log->last_holder = thread->id;
		log->waiters -= thread->waiting_in == log->stretch;
		thread->waiting_in = 0;
	} else if (thread->id == log->holder) {
		drop(log);
	}
	/* Any wake-up prints "busy", so it is no proof of a drop request. */
	if (line->verb == GIL_BUSY) {
		bool again = thread->waiting_in == log->stretch;
		emit(log, again ? EVENT_RETRY : EVENT_WAIT, thread->id, 0);
		log->waiters += !again;
		thread->waiting_in = log->stretch;
	}
	return true;
}

/* Digits that the program printed into a tick put that one line out of order with both sides. */
static bool release_pending(struct converter *log, const struct gil_line *next)
{
	const struct gil_line *line = &log->pending;

	if (!log->has_pending)
		return true;
	log->has_pending = false;
	bool next_is_sound = !next || is_in_order(log, next);
	if (!is_in_order(log, line) && !next_is_sound)
		return error_set(
			&log->error,
			"%s, line %" PRIu64 ": the tick falls from %" PRId64 " to %" PRId64
			"\nThe log mixes several runs or processes. Give each its own file.",
			log->path, line->number, log->printed, line->tick);
	if (is_in_order(log, line) && (!next || !next_is_sound || !log->started ||
	                               ticks_between(line->tick, next->tick) >= 0))
		return apply(log, line);
	lose_lines(log, 1);
	return true;
}

static bool accept_line(void *context, const struct gil_line *line)
{
	struct converter *log = context;

	if (line->verb == GIL_DROP && log->has_taker && line->thread != log->last_taker)
		return true;
	if (!release_pending(log, line->verb == GIL_TORN ? NULL : line))
		return false;
	if (line->verb == GIL_TORN) {
		lose_lines(log, line->lost);
		log->has_taker = false;
		return true;
	}
	if (line->verb == GIL_TAKE) {
		log->last_taker = line->thread;
		log->has_taker = true;
	}
	log->pending = *line;
	log->has_pending = true;
	return true;
}

static bool is_plausible(void *context, const struct gil_line *line)
{
	const struct converter *log = context;
	bool known = g_hash_table_contains(log->threads, &line->thread) ||
	             (log->has_pending && line->thread == log->pending.thread);
	return (known || !line->spliced) && is_in_order(log, line);
}

/* The chunk before the first line is left out, so that the trace starts at that line's tick. */
static void keep_chunk(void *context, GBytes *chunk, uint64_t start, uint64_t end)
{
	const struct converter *log = context;
	if (log->started)
		writer_add(log->writer, chunk, start, end);
}

static bool convert(FILE *text, FILE *out, struct converter *log, GError **error)
{
	g_autofree char *name = g_path_get_basename(log->path);

	json_object_set_new(catalog_facts(log->catalog), "axis", json_string("ticks"));
	log->process =
		catalog_add(log->catalog, TABLE_PROCESS, &(struct process_entry){ .name = name });
	log->gil = catalog_add(log->catalog, TABLE_RESOURCE,
	                       &(struct resource_entry){ .process = log->process });
	log->writer = writer_create(out, "a temporary file", log->catalog);
	log->encoder = encoder_create(keep_chunk, log);

	gil_lines_read(text, &(struct gil_line_reader){ accept_line, is_plausible, log });
	if (ferror(text) && !log->error)
		(void)error_set(&log->error, "cannot read %s: %s", log->path, g_strerror(errno));
	if (!log->error && release_pending(log, NULL) && log->started) {
		end_gap(log);
		emit(log, EVENT_RESOURCE_END, 0, 0);
		encoder_flush(log->encoder, log->now);
	}
	encoder_destroy(log->encoder);
	bool written = writer_finish(log->writer, log->error ? NULL : error);
	if (log->error)
		g_propagate_error(error, log->error);
	return written && !log->error && log->started;
}

int gil_log_convert(FILE *log, const char *path, GError **error)
{
	g_autofree char *name = NULL;
	int fd = g_file_open_tmp("treadle-XXXXXX", &name, error);

	if (fd < 0)
		return -1;
	unlink(name);
	FILE *out = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 3), "w");
	if (!out) {
		(void)error_set(error, "cannot convert %s: %s", path, g_strerror(errno));
		close(fd);
		return -1;
	}

	struct converter converter = {
		.path = path,
		.catalog = catalog_create(),
		.threads = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
		.stretch = 1,
	};
	bool converted = convert(log, out, &converter, error);
	g_hash_table_destroy(converter.threads);
	catalog_destroy(converter.catalog);
	if (converted && !lseek(fd, 0, SEEK_SET))
		return fd;
	close(fd);
	return -1;
}
