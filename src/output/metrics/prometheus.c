#include "output/metrics/prometheus.h"

#include <inttypes.h>

#include "base/units.h"

/* Exact, and without trailing zeros: a bucket's bound is compared as text. */
static struct label seconds(uint64_t ns)
{
	struct label label;
	int length = g_snprintf(label.text, sizeof(label.text), "%" PRIu64 ".%09" PRIu64,
	                        ns / NS_PER_S, ns % NS_PER_S);

	while (label.text[length - 1] == '0')
		length--;
	label.text[length - (label.text[length - 1] == '.')] = '\0';
	return label;
}

static struct label whole(uint64_t count)
{
	struct label label;
	g_snprintf(label.text, sizeof(label.text), "%" PRIu64, count);
	return label;
}

static void declare(GString *out, const char *name, const char *type, const char *help)
{
	g_string_append_printf(out, "# HELP treadle_%s %s\n# TYPE treadle_%s %s\n", name, help,
	                       name, type);
}

static void single(GString *out, const char *name, const char *help, struct label value)
{
	declare(out, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge", help);
	g_string_append_printf(out, "treadle_%s %s\n", name, value.text);
}

/* `text` is printable, so it holds no line end. `bound` is a histogram bucket's, or NULL. */
static void sample(GString *out, const char *name, const char *key, const char *text,
                   const char *bound, struct label value)
{
	g_string_append_printf(out, "treadle_%s{%s=\"", name, key);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			g_string_append_c(out, '\\');
		g_string_append_c(out, *text);
	}
	if (bound)
		g_string_append_printf(out, "\",le=\"%s", bound);
	g_string_append_printf(out, "\"} %s\n", value.text);
}

static void by_thread(GString *out, const struct metrics *metrics, const char *name, size_t field,
                      const char *help)
{
	declare(out, name, "counter", help);
	for (size_t i = 0; i < metrics->group_count; i++) {
		const struct thread_group *group = &metrics->groups[i];
		sample(out, name, "thread", group->label, NULL,
		       seconds(G_STRUCT_MEMBER(uint64_t, &group->amounts, field)));
	}
}

static void wait_histogram(GString *out, const struct thread_group *group)
{
	uint64_t count = 0;

	for (size_t i = 0; i <= WAIT_BOUNDS; i++) {
		struct label bound =
			i < WAIT_BOUNDS ? seconds(wait_bounds[i]) : (struct label){ "+Inf" };
		count += group->amounts.waits[i];
		sample(out, "gil_wait_duration_seconds_bucket", "thread", group->label, bound.text,
		       whole(count));
	}
	sample(out, "gil_wait_duration_seconds_sum", "thread", group->label, NULL,
	       seconds(group->amounts.ended_waits_ns));
	sample(out, "gil_wait_duration_seconds_count", "thread", group->label, NULL, whole(count));
}

char *prometheus_text(const struct metrics *metrics, const struct save_counts *saves)
{
	GString *out = g_string_new(NULL);

	by_thread(out, metrics, "gil_held_seconds_total", offsetof(struct amounts, held_ns),
	          "Time that threads held a GIL.");
	by_thread(out, metrics, "gil_waiting_seconds_total", offsetof(struct amounts, waiting_ns),
	          "Time that threads waited for a GIL, waits in progress included.");
	if (metrics->has_cpu_time)
		by_thread(out, metrics, "cpu_seconds_total", offsetof(struct amounts, cpu_ns),
		          "Time that threads ran on a CPU.");
	if (metrics->has_runqueue)
		by_thread(out, metrics, "runqueue_seconds_total",
		          offsetof(struct amounts, runqueue_ns),
		          "Time that threads could have run but had no CPU.");

	declare(out, "gil_wait_duration_seconds", "histogram", "Waits for a GIL that have ended.");
	for (size_t i = 0; i < metrics->group_count; i++)
		wait_histogram(out, &metrics->groups[i]);

	declare(out, "gil_blame_seconds_total", "counter",
	        "Waiting caused while this line held the GIL.");
	for (size_t i = 0; i < metrics->line_count; i++)
		sample(out, "gil_blame_seconds_total", "line", metrics->lines[i].label, NULL,
		       seconds(metrics->lines[i].wait_ns));

	single(out, "gil_longest_current_wait_seconds", "The age of the oldest wait in progress.",
	       seconds(metrics->longest_open_wait_ns));
	single(out, "gils", "GILs being recorded: one for each Python process, as a rule.",
	       whole(metrics->gils));
	single(out, "stalls_total", "Waits for a GIL that reached the stall threshold.",
	       whole(metrics->stalls));
	single(out, "stall_threshold_seconds", "The value of --stall.", seconds(metrics->stall_ns));
	single(out, "throttled_seconds_total",
	       "Time that a cgroup's CPU quota stopped the program.",
	       seconds(metrics->throttled_ns));
	single(out, "lost_events_total", "GIL events that came faster than they could be read.",
	       whole(metrics->lost_events));
	single(out, "saved_traces_total", "Traces saved around stalls.", whole(saves->saved));
	single(out, "failed_traces_total", "Traces that could not be saved.", whole(saves->failed));
	declare(out, "build_info", "gauge", "Always 1.");
	sample(out, "build_info", "version", TREADLE_VERSION, NULL, whole(1));
	return g_string_free(out, FALSE);
}
