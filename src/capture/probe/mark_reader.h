/* A program's own spans as events: names them, and pairs each end with its beginning. */
#pragma once

#include "capture/probe/lane_reader.h"

enum {
	MARK_NAMES_MAX = 4096, /* further names count as one */
};

struct mark_reader;

/* Appends its events to `events`. */
struct mark_reader *mark_reader_create(struct ring_context *context, GArray *events);
void mark_reader_destroy(struct mark_reader *reader);

/* Takes a WAIT_MARK_BEGIN or WAIT_MARK_END. */
void mark_reader_add(struct mark_reader *reader, const struct wait_item *item, uint64_t time);
/* That ring has ended, or has `lost` records, so its open spans will never be seen to end. */
void mark_reader_forget(struct mark_reader *reader, const struct lane_reader *source, bool lost,
                        uint64_t time);

/* The task that a thread runs now, as in EVENT_TASK. 0 unless it has marked a span. */
uint32_t mark_reader_task(struct mark_reader *reader, int pid, uint32_t thread);
