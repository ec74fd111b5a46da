#include "trace/flight.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/outfile.h"
#include "base/units.h"
#include "linux/fatal_calls.h"
#include "trace/writer.h"

enum {
	/* Most programs never have this many stacks, and so never need a sweep. */
	STACKS_BEFORE_SWEEP = 1 << 16,
	/* History is cut short sooner than use more than this. */
	STACKS_KEPT_MAX = 1 << 20,
};

struct kept_chunk {
	GBytes *bytes;
	uint64_t start, end;
};

struct flight {
	struct catalog *catalog;
	struct encoder *encoder;
	uint64_t keep;
	GQueue chunks; /* of kept_chunk, oldest first */
	size_t bytes;
	uint32_t stacks_kept; /* by the last sweep */
	uint64_t start;       /* of the oldest chunk */
	uint64_t flushed;     /* the start of the chunk that the encoder is filling */
};

static void drop_oldest(struct flight *flight)
{
	struct kept_chunk *chunk = g_queue_pop_head(&flight->chunks);

	flight->bytes -= g_bytes_get_size(chunk->bytes);
	flight->start = chunk->end;
	g_bytes_unref(chunk->bytes);
	g_free(chunk);
}

static void keep_chunk(void *context, GBytes *bytes, uint64_t start, uint64_t end)
{
	struct flight *flight = context;
	size_t size;
	const void *data = g_bytes_get_data(bytes, &size);
	/* A copy of the exact size: the encoder's buffer has room for the worst case. */
	struct kept_chunk chunk = { g_bytes_new(data, size), start, end };

	g_queue_push_tail(&flight->chunks, g_memdup2(&chunk, sizeof(chunk)));
	flight->bytes += size;
	flight->flushed = end;
	while (flight->bytes > FLIGHT_MAX_BYTES)
		drop_oldest(flight);
}

struct flight *flight_create(struct catalog *catalog, uint64_t keep)
{
	struct flight *flight = g_new0(struct flight, 1);

	flight->catalog = catalog;
	flight->keep = keep;
	flight->encoder = encoder_create(keep_chunk, flight);
	encoder_use_stacks_of(flight->encoder, catalog);
	return flight;
}

void flight_destroy(struct flight *flight)
{
	encoder_destroy(flight->encoder);
	while (flight->chunks.length)
		drop_oldest(flight);
	g_free(flight);
}

void flight_add(struct flight *flight, const struct event *events, size_t count)
{
	encoder_add(flight->encoder, events, count);
}

/* The catalog's clock lags the events by a step, which the extra second allows for. */
static void set_age(struct flight *flight, uint64_t now)
{
	catalog_set_age(flight->catalog, now / NS_PER_S, MAX(flight->start / NS_PER_S, 1) - 1);
}

static void forget_stacks(struct flight *flight, uint64_t now)
{
	struct catalog *catalog = flight->catalog;
	bool due =
		catalog_stack_count(catalog) >= STACKS_BEFORE_SWEEP + flight->stacks_kept / 2 * 3;

	set_age(flight, now);
	while (due) {
		catalog_sweep_stacks(catalog);
		flight->stacks_kept = catalog_stack_count(catalog);
		due = flight->stacks_kept > STACKS_KEPT_MAX && flight->chunks.length > 1;
		for (guint count = due ? (flight->chunks.length + 3) / 4 : 0; count; count--)
			drop_oldest(flight);
		set_age(flight, now);
	}
}

void flight_advance(struct flight *flight, uint64_t now)
{
	/* History goes a chunk at a time, so this is how much more than `keep` may be kept. */
	if (now >= flight->flushed + MIN(flight->keep / 10, NS_PER_S)) {
		encoder_flush(flight->encoder, now);
		flight->flushed = now;
	}
	for (const struct kept_chunk *oldest;
	     (oldest = g_queue_peek_head(&flight->chunks)) && oldest->end + flight->keep <= now;)
		drop_oldest(flight);
	forget_stacks(flight, now);
}

uint64_t flight_start(const struct flight *flight)
{
	return flight->start;
}

void flight_restate(const struct flight *flight, event_sink *sink, void *context)
{
	encoder_restate(flight->encoder, sink, context);
}

struct clip *clip_create(struct flight *flight, uint64_t now, GError **error)
{
	int fd = UNLESS_FATAL(memfd_create, memfd_create("treadle-clip", MFD_CLOEXEC));
	FILE *file = fd < 0 ? NULL : fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
	if (!file) {
		(void)error_set(error, "cannot make a trace in memory: %s", g_strerror(errno));
		if (fd >= 0)
			close(fd);
		return NULL;
	}

	encoder_flush(flight->encoder, now);
	struct writer *writer = writer_create(file, "a trace in memory", flight->catalog);
	for (GList *link = flight->chunks.head; link; link = link->next) {
		const struct kept_chunk *chunk = link->data;
		writer_add(writer, chunk->bytes, chunk->start, chunk->end);
	}
	if (!writer_finish(writer, error)) {
		close(fd);
		return NULL;
	}
	struct clip clip = { fd, lseek(fd, 0, SEEK_END), flight->start, now };
	return g_memdup2(&clip, sizeof(clip));
}

void clip_destroy(struct clip *clip)
{
	if (clip)
		close(clip->fd);
	g_free(clip);
}

struct trace *clip_open(const struct clip *clip, GError **error)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", clip->fd);
	return trace_open(path, error);
}

bool clip_save(const struct clip *clip, const char *path, GError **error)
{
	g_autoptr(GMappedFile) map = g_mapped_file_new_from_fd(clip->fd, FALSE, error);
	if (!map)
		return false;

	/* Not outfile_open(): it would write into a pipe or device that was planted there. */
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
	if (file) {
		bool whole = fwrite(g_mapped_file_get_contents(map), clip->bytes, 1, file) == 1;
		if (!fclose(file) && whole)
			return true;
	}
	int code = errno;
	if (fd >= 0)
		unlink(path);
	return error_set(error, "cannot write %s: %s", path, g_strerror(code));
}
