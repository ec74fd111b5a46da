/*
 * Writing a trace. The encoder turns events into chunks that decode alone, so any run of them
 * plus the catalog is a trace; the writer puts them in a file as they come.
 */
#pragma once

#include <stdio.h>

#include "trace/catalog.h"
#include "trace/event.h"

/* Receives a finished chunk, borrowed, and the times that it covers. */
typedef void chunk_sink(void *context, GBytes *chunk, uint64_t start, uint64_t end);

struct encoder;

struct encoder *encoder_create(chunk_sink *sink, void *context);
void encoder_destroy(struct encoder *encoder);
/* For a catalog that reuses the places of stacks: see catalog_use_stack(). */
void encoder_use_stacks_of(struct encoder *encoder, struct catalog *catalog);
void encoder_add(struct encoder *encoder, const struct event *events, size_t count);
/* Finishes the current chunk at `now`; no later event may be earlier. */
void encoder_flush(struct encoder *encoder, uint64_t now);
/* Gives the events that a chunk starting here would begin with: who holds, waits and runs. */
void encoder_restate(const struct encoder *encoder, event_sink *sink, void *context);

struct writer;

/* The writer owns `file`, from outfile_open(); `path` is for messages. */
struct writer *writer_create(FILE *file, const char *path, struct catalog *catalog);
/* A chunk_sink: writes what the catalog has gained, then the chunk. */
void writer_add(void *writer, GBytes *chunk, uint64_t start, uint64_t end);
/* After a failed write the file keeps its sound beginning and gains nothing more. */
bool writer_failed(const struct writer *writer);
/* Writes the end marker, closes the file and frees the writer. */
bool writer_finish(struct writer *writer, GError **error);
