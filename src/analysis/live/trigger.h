/*
 * When a stall is worth a trace. Stalls that come together share one, which is taken a little
 * later so that it shows what followed. Traces are rationed, but a much worse stall is never lost
 * to a lesser one.
 */
#pragma once

#include "analysis/spans.h"

enum {
	TRIGGER_BURST = 3
};

struct trigger {
	uint64_t keep;     /* the history that a trace holds */
	uint64_t cooldown; /* after a burst, one trace in this long */
	/* The rest starts as zero. */
	bool pending;
	struct span worst; /* of those that are pending */
	bool worst_is_over;
	uint64_t first_start;
	uint64_t rested;   /* when the whole burst will be available again */
	uint64_t fired;    /* when it last fired */
	uint64_t fired_ns; /* the longest stall that has fired since it was last rested */
};

/* Takes a stall at every step while it lasts, and once more when it is over. */
void trigger_note(struct trigger *trigger, const struct span *wait, bool over);
/* True when a trace should be taken now, for `worst`. With `last`, nothing waits any longer. */
bool trigger_fires(struct trigger *trigger, uint64_t now, bool last);
