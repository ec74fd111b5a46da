/* A flight recorder: the latest events, kept as encoded chunks in bounded memory. */
#pragma once

#include "trace/reader.h"

/* History is cut short sooner than take more than this. */
#define FLIGHT_MAX_BYTES ((size_t)32 << 20)

struct flight;

struct flight *flight_create(struct catalog *catalog, uint64_t keep);
void flight_destroy(struct flight *flight);

void flight_add(struct flight *flight, const struct event *events, size_t count);
/* Says that every event up to `now` has been added, and lets go of what has grown too old. */
void flight_advance(struct flight *flight, uint64_t now);
/* Nothing before this time is kept, so the ids that ended by then are free. */
uint64_t flight_start(const struct flight *flight);
/* Gives the events that say who holds, waits and runs now, for a reader that joins here. */
void flight_restate(const struct flight *flight, event_sink *sink, void *context);

/* A whole trace in memory: what the recorder held at one moment. */
struct clip {
	int fd;
	uint64_t bytes;
	uint64_t start, end;
};

struct clip *clip_create(struct flight *flight, uint64_t now, GError **error);
void clip_destroy(struct clip *clip);

struct trace *clip_open(const struct clip *clip, GError **error);
/* Never replaces a file, and leaves none behind when it fails. */
bool clip_save(const struct clip *clip, const char *path, GError **error);

typedef struct clip clip_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(clip_t, clip_destroy)
