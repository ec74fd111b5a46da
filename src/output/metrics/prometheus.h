/* The metrics in Prometheus's text format; docs/watch.md lists the metrics. */
#pragma once

#include "analysis/live/hang_alarm.h"
#include "analysis/live/metrics.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct save_counts {
	uint64_t saved, failed;
};

/* The caller frees the text. */
char *prometheus_text(const struct metrics *metrics, const struct hang_alarm *hangs,
                      const struct save_counts *saves);
