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

/* `text` is printable, so it holds no line end. `inner_key` may be NULL; `inner_text` needs no
 * escapes. */
static void sample_pair(GString *out, const char *name, const char *key, const char *text,
                        const char *inner_key, const char *inner_text, struct label value)
{
	g_string_append_printf(out, "treadle_%s{%s=\"", name, key);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			g_string_append_c(out, '\\');
		g_string_append_c(out, *text);
	}
	if (inner_key)
		g_string_append_printf(out, "\",%s=\"%s", inner_key, inner_text);
	g_string_append_printf(out, "\"} %s\n", value.text);
}

static void sample(GString *out, const char *name, const char *key, const char *text,
                   struct label value)
{
	sample_pair(out, name, key, text, NULL, NULL, value);
}

static void by_thread(GString *out, const struct metrics *metrics, const char *name, size_t field,
                      const char *help)
{
	declare(out, name, "counter", help);
	for (size_t i = 0; i < metrics->group_count; i++) {
		const struct thread_group *group = &metrics->groups[i];
		sample(out, name, "thread", group->label,
		       seconds(G_STRUCT_MEMBER(uint64_t, &group->time, field)));
	}
}

static void histogram(GString *out, const char *name, const char *thread,
                      const struct wait_buckets *buckets)
{
	g_autofree char *bucket_name = g_strconcat(name, "_bucket", NULL);
	g_autofree char *sum_name = g_strconcat(name, "_sum", NULL);
	g_autofree char *count_name = g_strconcat(name, "_count", NULL);
	uint64_t count = 0;

	for (size_t i = 0; i <= WAIT_BOUNDS; i++) {
		struct label bound =
			i < WAIT_BOUNDS ? seconds(wait_bounds[i]) : (struct label){ "+Inf" };
		count += buckets->counts[i];
		sample_pair(out, bucket_name, "thread", thread, "le", bound.text, whole(count));
	}
	sample(out, sum_name, "thread", thread, seconds(buckets->total_ns));
	sample(out, count_name, "thread", thread, whole(count));
}

static void loop_metrics(GString *out, const struct metrics *metrics)
{
	const struct thread_group *group, *end = metrics->groups + metrics->group_count;

	declare(out, "loop_busy_seconds_total", "counter",
	        "Time that event loops spent in turns, those in progress included.");
	for (group = metrics->groups; group < end; group++)
		if (group->has_loop)
			sample(out, "loop_busy_seconds_total", "thread", group->label,
			       seconds(group->in_turns_ns));
	declare(out, "loop_turn_duration_seconds", "histogram",
	        "Turns of event loops that have ended.");
	for (group = metrics->groups; group < end; group++)
		if (group->has_loop)
			histogram(out, "loop_turn_duration_seconds", group->label, &group->turns);
	single(out, "loop_stalls_total",
	       "Turns that reached the stall threshold and made other work late.",
	       whole(metrics->loop_stalls));
}

static void gil_metrics(GString *out, const struct metrics *metrics)
{
	by_thread(out, metrics, "gil_held_seconds_total", offsetof(struct thread_time, held_ns),
	          "Time that threads held a GIL.");
	by_thread(out, metrics, "gil_waiting_seconds_total",
	          offsetof(struct thread_time, gil_wait_ns),
	          "Time that threads waited for a GIL, waits in progress included.");
	declare(out, "gil_wait_duration_seconds", "histogram", "Waits for a GIL that have ended.");
	for (size_t i = 0; i < metrics->group_count; i++)
		histogram(out, "gil_wait_duration_seconds", metrics->groups[i].label,
		          &metrics->groups[i].gil_waits);

	declare(out, "gil_blame_seconds_total", "counter",
	        "Waiting caused while this line held the GIL.");
	for (size_t i = 0; i < metrics->gil_lines.count; i++)
		sample(out, "gil_blame_seconds_total", "line", metrics->gil_lines.lines[i].label,
		       seconds(metrics->gil_lines.lines[i].wait_ns[STATE_GIL]));

	single(out, "gil_longest_current_wait_seconds", "The age of the oldest wait in progress.",
	       seconds(metrics->longest_open_ns[STATE_GIL]));
	single(out, "gils", "GILs being recorded: one for each Python process, as a rule.",
	       whole(metrics->counts.gils));
	single(out, "stalls_total", "Waits for a GIL that reached the stall threshold.",
	       whole(metrics->stalls[STATE_GIL]));
}

static void time_metrics(GString *out, const struct metrics *metrics)
{
	declare(out, "thread_seconds_total", "counter", "The lives of threads, by state.");
	for (size_t i = 0; i < metrics->group_count; i++)
		for (int state = 0; state < STATE_COUNT; state++)
			sample_pair(out, "thread_seconds_total", "thread", metrics->groups[i].label,
			            "state", state_name(state),
			            seconds(metrics->groups[i].time.ns[state]));
	by_thread(out, metrics, "idle_seconds_total", offsetof(struct thread_time, idle_ns),
	          "The part of their waiting in which threads had nothing to do.");
	if (metrics->has_cpu_time)
		by_thread(out, metrics, "cpu_seconds_total", offsetof(struct thread_time, cpu_ns),
		          "Time that threads ran on a CPU.");
	if (metrics->has_runqueue)
		by_thread(out, metrics, "runqueue_seconds_total",
		          offsetof(struct thread_time, runqueue_ns),
		          "Time that threads could have run but had no CPU.");
}

static void wait_metrics(GString *out, const struct metrics *metrics,
                         const struct hang_alarm *hangs)
{
	static const enum thread_state blamed[] = { STATE_LOCK, STATE_WORLD, STATE_SIGNAL };
	static const enum thread_state stalling[] = { STATE_LOCK, STATE_WORLD, STATE_RUNNABLE };

	declare(out, "wait_blame_seconds_total", "counter",
	        "Waiting for another thread, and not idly, that this line was the culprit of.");
	for (size_t i = 0; i < metrics->wait_lines.count; i++) {
		const struct blamed_line *line = &metrics->wait_lines.lines[i];
		for (size_t each = 0; each < G_N_ELEMENTS(blamed); each++)
			if (!i || line->wait_ns[blamed[each]])
				sample_pair(out, "wait_blame_seconds_total", "line", line->label,
				            "state", state_name(blamed[each]),
				            seconds(line->wait_ns[blamed[each]]));
	}
	declare(out, "wait_stalls_total", "counter",
	        "Waits for a lock, a stopped world or a CPU that reached the stall threshold.");
	for (size_t i = 0; i < G_N_ELEMENTS(stalling); i++)
		sample(out, "wait_stalls_total", "state", state_name(stalling[i]),
		       whole(metrics->stalls[stalling[i]]));
	single(out, "lock_longest_current_wait_seconds",
	       "The age of the oldest wait in progress for a lock, a mutex or a pool.",
	       seconds(metrics->longest_open_ns[STATE_LOCK]));
	declare(out, "hung_threads", "gauge", "Threads in a wait that nothing is going to end.");
	sample(out, "hung_threads", "kind", "deadlock", whole(hangs->deadlocked));
	sample(out, "hung_threads", "kind", "stuck", whole(hangs->stuck));
}

char *prometheus_text(const struct metrics *metrics, const struct hang_alarm *hangs,
                      const struct save_counts *saves)
{
	GString *out = g_string_new(NULL);

	time_metrics(out, metrics);
	gil_metrics(out, metrics);
	wait_metrics(out, metrics, hangs);
	loop_metrics(out, metrics);
	single(out, "stall_threshold_seconds", "The value of --stall.",
	       seconds(metrics->options.stall_ns));
	single(out, "throttled_seconds_total",
	       "Time that a cgroup's CPU quota stopped the program.",
	       seconds(metrics->counts.throttled_ns));
	single(out, "lost_events_total", "GIL events that came faster than they could be read.",
	       whole(metrics->counts.lost_events));
	single(out, "saved_traces_total", "Traces saved around stalls.", whole(saves->saved));
	single(out, "failed_traces_total", "Traces that could not be saved.", whole(saves->failed));
	declare(out, "build_info", "gauge", "Always 1.");
	sample(out, "build_info", "version", TREADLE_VERSION, whole(1));
	return g_string_free(out, FALSE);
}
