/*
 * The second treadle's end of protocol.h: the stream, with ids of its own catalog and times that
 * count from when it joined. The recorder may be another user's, so all that it sends is checked.
 */
#pragma once

#include "capture/sharing/protocol.h"

struct subscription;

/* `address` is the recorder's, as a probe has it. Waits for the recorder's first answer. */
struct subscription *subscription_create(const char *address,
                                         const struct subscription_request *request,
                                         struct catalog *catalog, event_sink *sink, void *context,
                                         GError **error);
void subscription_destroy(struct subscription *subscription);

/* Gives the sink what has come, and returns the time up to which that is everything. */
uint64_t subscription_step(struct subscription *subscription);
/* False once the recorder has ended or dropped us. */
bool subscription_is_open(const struct subscription *subscription);
/* The stack that the thread's latest events named, or 0. */
uint32_t subscription_stack(const struct subscription *subscription, uint32_t thread);
/* Lets the catalog reuse the ids of all that ended before then. */
void subscription_forget(struct subscription *subscription, uint64_t before);
