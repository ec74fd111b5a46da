/* What top and watch share: a target that is recorded into a flight recorder, for any length of
 * time. */
#pragma once

#include "analysis/live/span_chooser.h"
#include "cli/target.h"
#include "trace/flight.h"

struct live {
	struct target *target;
	struct catalog *catalog;
	struct flight *flight;
	struct span_chooser *chooser; /* NULL without --span */
	uint64_t now;                 /* every event up to it has been given out */
	uint64_t recorded; /* likewise for the flight recorder, which a chooser does not delay */
	/* The command's own reader of the stream; set them before live_start(). */
	event_sink *sink;
	void *context;
};

/* Checks the target and starts nothing. `keep` is the history to hold. */
bool live_init(struct live *live, char **command, uint64_t keep, GError **error);
/* Waits for a program that treadle started, and returns the exit status. */
int live_deinit(struct live *live);

/* `display`: also gather what only a live display needs. */
bool live_start(struct live *live, uint64_t kernel_period, bool display, GError **error);
/* As target_step(). */
bool live_step(struct live *live, int wake_fd);
/* Says that the reader is done with the threads and GILs that ended before `before`. */
void live_forget(struct live *live, uint64_t before);
void live_stop(struct live *live);

/* The value of --keep. Exits on a bad one. */
uint64_t live_keep(const char *text);
