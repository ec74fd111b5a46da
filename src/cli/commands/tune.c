#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/cli.h"
#include "output/tune/results.h"
#include "process/launch.h"
#include "topology/machine.h"
#include "tune/runner.h"

static struct {
	char *budget, *minimise, *maximise;
	gboolean json;
} given;

static const GOptionEntry options[] = {
	{ "budget", 0, 0, G_OPTION_ARG_FILENAME, &given.budget, "Take at most this long (2m)",
	  "T" },
	{ "minimise", 0, 0, G_OPTION_ARG_FILENAME, &given.minimise,
	  "Lower this field of the last JSON line printed", "KEY" },
	{ "maximise", 0, 0, G_OPTION_ARG_FILENAME, &given.maximise, "Raise this field", "KEY" },
	{ "minimize", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &given.minimise, NULL, NULL },
	{ "maximize", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &given.maximise, NULL, NULL },
	{ "json", 0, 0, G_OPTION_ARG_NONE, &given.json, "Print the result as JSON", NULL },
	{ 0 },
};

static const struct usage usage = {
	.operands = "-- COMMAND [ARG...]",
	.summary = "Runs a command many times under switch intervals, the fair GIL policy and\n"
		   "CPU bindings, and prints the 'treadle run' line that did best.\n"
		   "Without a KEY it minimises wall time.",
	.examples = "  treadle tune -- python3 job.py\n"
		    "  treadle tune --budget 10m --minimise p99_us -- python3 load_test.py",
	.options = { options },
	.takes_command = true,
};

static const char *const GIL_SETTINGS[] = {
	"--gil fair",
	"--switch-interval 10us",
	"--switch-interval 500us",
	"--switch-interval 50ms",
};

struct job {
	char *treadle, **command;
	const char *key;
};

static void enter(GArray *candidates, const char *setting)
{
	struct candidate candidate = { .options = g_strsplit(setting, " ", -1) };
	g_array_append_val(candidates, candidate);
}

static void candidate_deinit(void *data)
{
	struct candidate *candidate = data;
	g_strfreev(candidate->options);
	g_free(candidate->failure);
}

/* One bind type for each order that differs here, and a CPU for each whole process. */
static void enter_bindings(GArray *candidates)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Machine) machine = machine_create(NULL, NULL, DETAIL_CORES, &error);
	if (!machine) {
		cli_say("no binding will be tried: %s", error->message);
		return;
	}
	if (hwloc_bitmap_weight(machine->allowed) < 2)
		return;

	enter(candidates, "--bind db --per process --main");
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
	                                                   (GDestroyNotify)g_bytes_unref, NULL);
	for (int type = TREADLE_DEFAULT_BIND; type > TREADLE_UNBOUND; type--) {
		g_autoptr(GArray) order = machine_order(machine, type, machine->allowed);
		g_autofree char *setting =
			g_strconcat("--bind ", treadle_bind_type_name(type), NULL);
		if (g_hash_table_add(seen, g_bytes_new(order->data, order->len * sizeof(int))))
			enter(candidates, setting);
	}
}

static bool number_in(const json_t *field, double *value)
{
	if (!json_is_string(field)) {
		*value = json_number_value(field);
		return json_is_number(field);
	}
	char *end;
	*value = g_ascii_strtod(json_string_value(field), &end);
	return end != json_string_value(field) && !end[strspn(end, " ")] && isfinite(*value);
}

/* Returns why there is no figure, or NULL. */
static char *read_figure(const char *line, const char *key, double *value)
{
	if (!line)
		return g_strdup_printf(
			"printed no line of JSON\n"
			"Have it print one such as {\"%s\": 1.5} to standard output.",
			key);
	json_error_t error;
	json_auto_t *object =
		json_loads(line, JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK, &error);
	if (!object)
		return g_strdup_printf("printed a last line of JSON that is not valid: %s\n"
		                       "Print one whole object a line, without NaN or Infinity.",
		                       error.text);
	if (number_in(json_object_get(object, key), value))
		return NULL;

	g_autoptr(GString) names = g_string_new(NULL);
	for (void *each = json_object_iter(object); each && names->len < 500;
	     each = json_object_iter_next(object, each))
		if (number_in(json_object_iter_value(each), value))
			g_string_append_printf(names, " %s", json_object_iter_key(each));
	return g_strdup_printf("printed no number called '%s' in its last line of JSON\n"
	                       "The numbers there are:%s",
	                       key, names->len ? names->str : " none");
}

static char *explain_exit(const struct run_result *run_result)
{
	int status = run_result->wait_status;
	g_autofree char *cause =
		WIFSIGNALED(status)
			? g_strdup_printf("was killed: %s", g_strsignal(WTERMSIG(status)))
			: g_strdup_printf("exited with status %d", WEXITSTATUS(status));
	if (!*run_result->last_words)
		return g_strconcat(cause, "\nOnly runs that exit with status 0 count.", NULL);
	return g_strconcat(cause, "\nIts standard error ended with:\n", run_result->last_words,
	                   NULL);
}

static struct run judge(const struct run_result *run_result, const char *key)
{
	struct run run = { .ns = run_result->ns, .value = (double)run_result->ns / NS_PER_S };

	if (run_result->interrupted)
		run.end = RUN_INTERRUPTED;
	else if (run_result->timed_out)
		run.end = RUN_TIMED_OUT;
	else if (run_result->wait_status)
		run.failure = explain_exit(run_result);
	else if (key)
		run.failure = read_figure(run_result->json_line, key, &run.value);
	if (run.failure)
		run.end = RUN_FAILED;
	return run;
}

static void show_progress(const struct search *search, const struct candidate *candidate,
                          const struct run *run, const char *key)
{
	/* The default's failure ends the race, and is told then. */
	if (run->end == RUN_INTERRUPTED ||
	    (run->end == RUN_FAILED && candidate == search->candidates))
		return;
	g_autofree char *label = candidate_label(candidate);
	g_autofree char *stage = search->finalist ? g_strdup("confirm")
	                         : search->round  ? g_strdup_printf("round %d", search->round)
	                                          : g_strdup("warm-up");
	g_autofree char *result =
		run->end == RUN_MEASURED ? search_value_text(run->value, key)
		: run->end == RUN_FAILED
			? g_strdup(run->failure)
			: g_strconcat("stopped after ", format_duration(run->ns).text, NULL);
	cli_say("%4.0fs  %s  %-31s %s", (double)(search->spent_ns + run->ns) / NS_PER_S, stage,
	        label, result);
}

/* Through `treadle run`, so that what is measured is the very line that gets recommended. */
static struct run run_once(const struct search *search, const struct candidate *candidate,
                           uint64_t limit_ns)
{
	const struct job *job = search->context;
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_strv_builder_add(builder, job->treadle);
	g_strv_builder_add(builder, "run");
	g_strv_builder_addv(builder, (const char **)candidate->options);
	g_strv_builder_add(builder, "--");
	g_strv_builder_addv(builder, (const char **)job->command);
	g_auto(GStrv) argv = g_strv_builder_end(builder);

	g_autoptr(GError) error = NULL;
	struct run_result run_result;
	struct run run = { .end = RUN_FAILED };
	if (runner_run(argv, job->key, limit_ns, &run_result, &error))
		run = judge(&run_result, job->key);
	else
		run.failure = g_strconcat("did not start: ", error->message, NULL);
	run_result_deinit(&run_result);
	show_progress(search, candidate, &run, job->key);
	return run;
}

static int tune(struct job *job, uint64_t budget_ns)
{
	g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
	g_array_set_clear_func(candidates, candidate_deinit);
	enter(candidates, "");
	for (size_t i = 0; i < G_N_ELEMENTS(GIL_SETTINGS); i++)
		enter(candidates, GIL_SETTINGS[i]);
	enter_bindings(candidates);

	g_autoptr(GRand) random = g_rand_new();
	struct search search = {
		.candidates = &g_array_index(candidates, struct candidate, 0),
		.size = candidates->len,
		.maximise = given.maximise,
		.budget_ns = budget_ns,
		.run = run_once,
		.context = job,
		.random = random,
	};
	cli_say("this runs %s many times, under %d settings, for up to %s\n"
	        "Whatever it changes, it changes each time. Its output is hidden. Ctrl-C stops.",
	        job->command[0], search.size, format_duration(budget_ns).text);

	g_autoptr(GError) error = NULL;
	if (!search_run(&search, &error))
		return cli_fail(error);
	if (given.json) {
		json_auto_t *result = search_json(&search, job->key, job->command);
		cli_print_json(result);
	} else {
		search_print(&search, job->key, job->command,
		             &(struct terminal){ stdout, cli_wants_colour(STDOUT_FILENO) });
	}
	return search.interrupted ? 128 + SIGINT : 0;
}

int command_tune(int argc, char **argv)
{
	g_auto(GStrv) command = cli_parse(&usage, argc, argv);
	uint64_t budget_ns = cli_duration("--budget", given.budget, 120 * NS_PER_S);
	char *key = given.minimise ?: given.maximise;

	if (!command[0])
		cli_usage_error("name a command to tune, after --");
	if (given.minimise && given.maximise)
		cli_usage_error("give --minimise or --maximise, not both");
	if (key && !*g_strstrip(key))
		cli_usage_error(
			"KEY is empty\nName a field of the last JSON line that is printed.");
	if (!budget_ns)
		cli_usage_error("--budget leaves no time to run anything\nGive one such as 5m.");

	g_autoptr(GError) error = NULL;
	struct launch launch;
	if (!cli_launch_init(&launch, command, &error))
		return cli_fail(error);
	launch_deinit(&launch);

	g_autofree char *treadle = g_file_read_link("/proc/self/exe", &error);
	if (!treadle)
		return cli_fail(error);
	return tune(&(struct job){ treadle, command, key }, budget_ns);
}
