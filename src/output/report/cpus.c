/* The report's table of what the kernel did with each thread. */
#include "output/report/parts.h"

static bool has_cpu_figures(const struct thread_figures *thread)
{
	return thread->has_cpu_time;
}

static void add_cpu_row(const struct report *report, struct terminal_table *table, const char *name,
                        const struct thread_figures *thread)
{
	g_autoptr(GString) cpus = g_string_new(NULL);
	const uint32_t *list = thread->cpus ? (void *)thread->cpus->data : NULL;

	for (guint i = 0; list && i < thread->cpus->len; i++) {
		bool follows = i && list[i - 1] + 1 == list[i];
		if (!follows || i + 1 == thread->cpus->len || list[i] + 1 != list[i + 1])
			g_string_append_printf(cpus, "%s%u", follows ? "-" : i ? "," : "", list[i]);
	}
	terminal_table_add(
		table,
		CELLS(name, report_amount(report, thread->cpu_ns).text,
	              report_amount_if(report, thread->has_runqueue, thread->runqueue_ns).text,
	              report_amount_if(report, thread->gil, thread->held_off_cpu_ns).text,
	              format_count(thread->migrations).text, cpus->str,
	              catalog_text(report->catalog, thread->affinity)->text));
}

void report_cpus(const struct report *report)
{
	bool exact = !g_strcmp0(report_fact(report, "cpu_source"), "perf");

	report_threads(report,
	               exact ? "CPUs, from the kernel's switch records and /proc"
	                     : "CPUs, from /proc alone: time held off the CPU is a lower bound",
	               CELLS("<thread", "on CPU", "runnable", "held off CPU", "moves", "<ran on",
	                     "<allowed"),
	               has_cpu_figures, add_cpu_row);
	if (report_fact(report, "cpu_source_reason"))
		terminal_wrap(report->terminal, STYLE_DIM, "  ", 2, "%s %s.",
		              exact ? "Partly from /proc alone:" : "No switch records:",
		              report_fact(report, "cpu_source_reason"));
}
