/* Why a crowd of threads queued for CPUs, in the words that every finding about it uses. */
#pragma once

#include "analysis/rules/cpu_groups.h"

/* Whether a crowd's threads queued for long enough, and for a known cause, to say so. */
bool crowd_is_starved(struct analysis *analysis, const struct group *threads);

/* Reports a finding with the cause added to its `text`, and the remedy for that cause. */
void report_queueing(struct analysis *analysis, const struct crowd *crowd,
                     const struct queueing *queueing, GString *text, struct finding finding);
