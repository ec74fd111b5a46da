/*
 * Deadlocks and stuck threads in a program that goes on running. The rules that find them need an
 * analysis of the recent history, which is too costly to run all the time. This says when one is
 * worth running, and which of its findings are news.
 */
#pragma once

#include "analysis/figures.h"

struct hang_alarm {
	const struct catalog *catalog;
	uint64_t patience;        /* a wait outside a cycle is looked into once it is this long */
	uint64_t memory;          /* a hang that comes back within this time is not news */
	size_t deadlocked, stuck; /* threads, as of the last hang_alarm_is_due() */
	struct sums *suspects;    /* by resource */
	GHashTable *told;         /* a hang's kind, process and line, to when it was last found */
	uint64_t rested;          /* no analysis for an old suspect before this */
};

void hang_alarm_init(struct hang_alarm *alarm, const struct catalog *catalog, uint64_t patience,
                     uint64_t memory);
void hang_alarm_deinit(struct hang_alarm *alarm);

/* Takes every wait in progress, before each hang_alarm_is_due(). */
void hang_alarm_note(struct hang_alarm *alarm, const struct span *wait);
/* True when the history up to `now` should be analysed, and each finding judged. */
bool hang_alarm_is_due(struct hang_alarm *alarm, uint64_t now);
/* Whether the finding, of an analysis with its own `catalog`, is a hang that has not been told. */
bool hang_alarm_judge(struct hang_alarm *alarm, const struct catalog *catalog,
                      const struct finding *finding, uint64_t now);
/* Whether the wait is part of a hang, and so needs no word of its own. */
bool hang_alarm_covers(const struct hang_alarm *alarm, const struct span *wait);
