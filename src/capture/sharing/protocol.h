/*
 * A probe reports to one recorder. A second treadle subscribes to that recorder's stream instead:
 * it reads the recorder's address from the probe's memory, which takes the right to ptrace the
 * program, and hands in one end of a pair of sockets as a probe would its ring.
 *
 * After each of its steps the recorder sends a message: this header, a JSON object of definitions,
 * and events. Ids and times are the recorder's. An entry is defined before the first event that
 * names it, and again when it may have changed, since a long recording reuses ids:
 *
 *   {"facts": {...}, "refusal": "why", "entries": [[TABLE, ID, FIELD...], ...]}
 *
 * Both ends are the same build, or the subscriber would not have recognised the probe.
 */
#pragma once

#include "trace/catalog.h"
#include "trace/event.h"

/* The subscriber's only message. */
struct subscription_request {
	int64_t pid; /* it wants this process and its descendants */
	uint64_t period, kernel_period;
};

struct message_header {
	uint64_t epoch, now; /* every event up to `now` has been sent */
	uint32_t json_bytes, event_count;
};

enum {
	BACKLOG_BYTES_MAX = 64 << 20
};

/* The table in which the value of such an event is an id, or 0. */
static inline enum catalog_table event_value_table(enum event_kind kind)
{
	static const enum catalog_table tables[] = {
		[VALUE_THREAD] = TABLE_THREAD,
		[VALUE_FRAME] = TABLE_FRAME,
		[VALUE_STACK] = TABLE_STACK,
		[VALUE_TEXT] = TABLE_TEXT,
	};

	return tables[event_traits[kind].value];
}
