/*
 * Event loops as events: tells a loop's polls from other calls of epoll_wait(), makes each turn a
 * hold of a RESOURCE_LOOP, and looks for what a long turn keeps waiting.
 */
#pragma once

#include "capture/probe/mark_reader.h"

struct loop_reader;

/* Appends its events to `events`. */
struct loop_reader *loop_reader_create(struct ring_context *context, struct mark_reader *marks,
                                       GArray *events);
void loop_reader_destroy(struct loop_reader *reader);

/* Takes a WAIT_TURN_END, WAIT_TURN_BEGIN or WAIT_NEXT_TURN. */
void loop_reader_add(struct loop_reader *reader, const struct wait_item *item, uint64_t time);
/* The thread starts to wait in this stack, which may show that it has left its loop. */
void loop_reader_see_wait(struct loop_reader *reader, uint32_t thread, uint32_t stack,
                          uint64_t time);
/* At the end of each step: looks into the turns that have lasted. */
void loop_reader_step(struct loop_reader *reader);
/* That ring has ended, or has `lost` records, so its open turns will never be seen to end. */
void loop_reader_forget(struct loop_reader *reader, const struct lane_reader *source, bool lost,
                        uint64_t time);
