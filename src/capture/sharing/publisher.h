/* The recorder's end of protocol.h. No subscriber can hold it up: one that lags is dropped. */
#pragma once

#include "capture/sharing/protocol.h"

/* Gives the events that say who holds, waits and runs now. */
typedef void state_source(void *source, event_sink *sink, void *context);

struct publisher;

/* `restate` is called with `context` too. */
struct publisher *publisher_create(struct catalog *catalog, uint64_t epoch, event_sink *sink,
                                   state_source *restate, void *context);
void publisher_destroy(struct publisher *publisher);

/* Takes over the descriptor, if it is a subscriber's. */
bool publisher_adopt(struct publisher *publisher, int fd);
/* An event_sink, which passes everything on. */
void publisher_pass(void *publisher, const struct event *events, size_t count);
/* Sends what has passed. Lowers `pace` to the shortest periods asked for; false if none was. */
bool publisher_step(struct publisher *publisher, uint64_t now, struct subscription_request *pace);
