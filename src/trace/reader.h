/*
 * Reading a trace. Opening loads the whole catalog; events stream in bounded memory, and every
 * id in them is below catalog_size(). A cut or damaged file gives what is sound in it.
 */
#pragma once

#include "trace/catalog.h"
#include "trace/event.h"

struct trace_info {
	uint64_t start, end; /* the times that it covers */
	uint64_t events;
	bool finished;          /* it has its end marker */
	uint64_t damaged_bytes; /* skipped because they failed their checksum */
	bool has_ticks;
	bool ticks_only; /* a gil-log: every time is a tick */
};

struct trace;

/* Opens a trace or a gil-log. Very many brief threads come to share ids, as folding.h says. */
struct trace *trace_open(const char *path, GError **error);
/* For a reader that must give every thread its own name and tid. */
struct trace *trace_open_unfolded(const char *path, GError **error);
void trace_close(struct trace *trace);

struct catalog *trace_catalog(const struct trace *trace);
const struct trace_info *trace_info(const struct trace *trace);

/*
 * Reading goes on from the start of the chunk that holds `time`. The first events restate who
 * held, waited and ran there.
 */
void trace_seek(struct trace *trace, uint64_t time);
/* The next batch, valid until the next call; 0 at the end. */
size_t trace_read(struct trace *trace, const struct event **events);

typedef struct trace trace_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(trace_t, trace_close)
