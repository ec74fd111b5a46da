/* What the parts of the text report share. */
#pragma once

#include "analysis/analysis.h"
#include "base/units.h"
#include "output/report/options.h"
#include "output/text/terminal.h"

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
	/* Of all the threads that count, brief helpers too. */
	uint32_t thread_count;
	struct thread_time time;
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

extern const char *const report_state_titles[STATE_COUNT];

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* In tables a gil-log's ticks go without their unit. */
struct label report_amount(const struct report *report, uint64_t value);
struct label report_amount_if(const struct report *report, bool known, uint64_t value);
const char *report_fact(const struct report *report, const char *key);
/* "app.py:9 export". The caller frees it. */
char *report_line(const struct report *report, uint32_t site);
/* Says how many rows were left out, if any. */
void report_rest(const struct report *report, guint count, guint printed);
/* Only with --stacks. */
void report_stack(const struct report *report, const char *title, uint32_t stack);
/* A table with a row for each of the busiest threads that it applies to. */
void report_threads(const struct report *report, const char *heading, const char *const *titles,
                    bool (*applies)(const struct thread_figures *),
                    void (*add_row)(const struct report *, struct terminal_table *,
                                    const char *name, const struct thread_figures *));

/* NULL when no wait for a GIL is worth a mention. */
const struct stall *report_longest_stall(const struct report *report);

/* The sections. Each prints nothing when it has nothing to say. */
void report_loops(const struct report *report);
void report_spans(const struct report *report);
void report_time(const struct report *report);
void report_waits(const struct report *report);
void report_gil_waits(const struct report *report);
void report_running(const struct report *report);
void report_gil_figures(const struct report *report);
void report_cpus(const struct report *report);
