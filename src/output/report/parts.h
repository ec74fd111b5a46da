/* What the parts of the text report share. */
#pragma once

#include "output/report/text.h"

enum {
	THREADS_SHOWN = 12
};

struct report {
	const struct terminal *terminal;
	const struct analysis *analysis;
	const struct catalog *catalog;
	const struct trace_info *info;
	const struct report_options *options;
	GArray *threads; /* ids, busiest first */
	bool many_processes;
};

#define THREAD(id) (&g_array_index(report->analysis->threads, struct thread_figures, id))
#define GIL(id) (&g_array_index(report->analysis->gils, struct gil_figures, id))

static inline guint shown(const struct report *report, guint count, guint most)
{
	return report->options->all ? count : MIN(count, most);
}

/* With its pid when there are several processes. The caller frees it. */
static inline char *thread_label(const struct report *report, uint32_t id)
{
	const char *name = catalog_thread_name(report->catalog, id);
	uint32_t pid =
		catalog_process(report->catalog, catalog_thread(report->catalog, id)->process)->pid;

	return report->many_processes ? g_strdup_printf("%s/%u", name, pid) : g_strdup(name);
}

void report_timeline(const struct report *report, const struct zoom *zoom);
