#include <signal.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/cli.h"
#include "output/tune/results.h"
#include "process/launch.h"
#include "tune/figure.h"
#include "tune/settings.h"

enum {
	/* The user's, those that suit the program, the default and the combined one. */
	CANDIDATES_MAX = SETTINGS_GIVEN_MAX + 64
};

static struct {
	char *budget, *minimise, *maximise, **variables, **parameters;
	gboolean cpu_time, json;
} given;

static const GOptionEntry options[] = {
	{ "budget", 0, 0, G_OPTION_ARG_FILENAME, &given.budget, "Take at most this long (2m)",
	  "T" },
	{ "minimise", 0, 0, G_OPTION_ARG_FILENAME, &given.minimise,
	  "Lower this field of its last JSON line", "KEY" },
	{ "maximise", 0, 0, G_OPTION_ARG_FILENAME, &given.maximise, "Raise this field", "KEY" },
	{ "cpu-time", 0, 0, G_OPTION_ARG_NONE, &given.cpu_time, "Lower the CPU time used", NULL },
	{ "try-env", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &given.variables,
	  "Also try this variable; repeatable", "NAME=VALUE" },
	{ "parameter", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &given.parameters,
	  "Try each value for {NAME} in the command", "NAME=A,B" },
	{ "minimize", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &given.minimise, NULL, NULL },
	{ "maximize", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &given.maximise, NULL, NULL },
	{ "json", 0, 0, G_OPTION_ARG_NONE, &given.json, "Print the result as JSON", NULL },
	{ 0 },
};

static const struct usage usage = {
	.operands = "-- COMMAND [ARG...]",
	.summary = "Runs a command many times under settings that suit it (the GIL's, Erlang's,\n"
		   "OpenMP's, OpenBLAS's, CPU bindings), and prints the line that did best.\n"
		   "Without a KEY or --cpu-time it minimises wall time.",
	.examples = "  treadle tune -- python3 job.py\n"
		    "  treadle tune --budget 10m --minimise p99_us -- python3 load_test.py\n"
		    "  treadle tune --cpu-time --try-env MALLOC_ARENA_MAX=1 -- ./job\n"
		    "  treadle tune --parameter jobs=1,2,4,8 -- ./job --workers {jobs}",
	.options = { options },
	.takes_command = true,
};

struct job {
	char *treadle;
	struct settings *settings;
	struct measure measure;
};

static void show_progress(const struct search *search, const struct candidate *candidate,
                          const struct run *run, const char *key)
{
	/* The default's failure ends the search, and is told then. */
	if (run->end == RUN_INTERRUPTED ||
	    (run->end == RUN_FAILED && candidate == search->candidates))
		return;
	g_autofree char *label = candidate_label(candidate);
	g_autofree char *stage = search->finalist   ? g_strdup("confirm")
	                         : search->combined ? g_strdup("combine")
	                         : search->round    ? g_strdup_printf("round %d", search->round)
	                                            : g_strdup("warm-up");
	g_autofree char *result =
		run->end == RUN_MEASURED ? search_value_text(run->value, key)
		: run->end == RUN_FAILED
			? g_strdup(run->failure)
			: g_strconcat("stopped after ", format_duration(run->ns).text, NULL);
	cli_say("%4.0fs  %s  %-31s %s", (double)(search->spent_ns + run->ns) / NS_PER_S, stage,
	        label, result);
}

/* "treadle VERB OPTIONS -- COMMAND" */
static GStrv command_under(const struct job *job, const char *verb, char **words, char **command)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	g_strv_builder_add(builder, job->treadle);
	g_strv_builder_add(builder, verb);
	g_strv_builder_addv(builder, (const char **)words);
	g_strv_builder_add(builder, "--");
	g_strv_builder_addv(builder, (const char **)command);
	return g_strv_builder_end(builder);
}

/* Through `treadle run`, so that what is measured is the very line that gets recommended. */
static struct run run_once(const struct search *search, const struct candidate *candidate,
                           uint64_t limit_ns)
{
	const struct job *job = search->context;
	g_auto(GStrv) argv = command_under(job, "run", candidate->options, candidate->command);
	struct run_request request = { .argv = argv,
		                       .limit_ns = limit_ns,
		                       .wants_json = job->measure.key };
	g_autoptr(GError) error = NULL;
	struct run_result result;
	struct run run = { .end = RUN_FAILED };

	if (runner_run(&request, &result, &error))
		run = figure_judge(&result, &job->measure);
	else
		run.failure = g_strconcat("did not start: ", error->message, NULL);
	run_result_deinit(&result);
	show_progress(search, candidate, &run, job->measure.key);
	return run;
}

static void observe(int pid, void *traits)
{
	traits_add_processes(traits, pid);
}

/* A recorder that was killed leaves its file under another name. */
static void remove_folder(const char *folder)
{
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);
		unlink(path);
	}
	rmdir(folder);
}

/* How that run ends does not matter: what could be seen of it counts. */
static struct traits record_once(struct search *search, uint64_t limit_ns)
{
	g_autofree char *folder = g_dir_make_tmp("treadle-tune-XXXXXX", NULL);
	g_autofree char *path = folder ? g_build_filename(folder, "trace", NULL) : NULL;
	/* The time limit keeps the trace small. With nowhere to put it, the processes must tell. */
	char *words[] = { path ? "--output" : NULL, path, "--duration", "10s", NULL };
	g_auto(GStrv) argv = command_under(search->context, path ? "record" : "run", words,
	                                   search->candidates->command);
	struct traits traits = { 0 };
	struct run_request request = { argv, limit_ns, .observe = observe, .context = &traits };
	struct run_result result;

	runner_run(&request, &result, NULL);
	search->runs++;
	search->spent_ns += result.ns;
	search->interrupted = result.interrupted;
	run_result_deinit(&result);
	if (path) {
		traits_add_trace(&traits, path);
		remove_folder(folder);
	}
	return traits;
}

static void tell_traits(const struct search *search, const struct traits *traits)
{
	const char *const parts[] = {
		traits_have_gil(traits) ? "a GIL" : "no GIL",
		traits->beam ? ", Erlang" : "",
		traits->openblas ? ", OpenBLAS" : "",
		traits->mkl ? ", MKL" : "",
		traits->openmp ? ", OpenMP" : "",
		NULL,
	};
	g_autofree char *found = g_strjoinv("", (char **)parts);

	cli_say("%4.0fs  a recorded run shows %s; trying %d settings",
	        (double)search->spent_ns / NS_PER_S, found, search->size - 1);
}

static void choose(struct search *search, uint64_t limit_ns)
{
	const struct job *job = search->context;
	struct traits traits = record_once(search, limit_ns);
	g_autoptr(GError) error = NULL;
	g_autoptr(Machine) machine = machine_create(NULL, NULL, DETAIL_CACHES, &error);

	if (!machine)
		cli_say("no binding will be tried: %s", error->message);
	settings_add_suited(job->settings, &traits, machine);
	for (int i = 0; i < settings_count(job->settings); i++)
		search->candidates[search->size++] = settings_candidate(job->settings, &i, 1);
	tell_traits(search, &traits);
}

static struct candidate combine(const struct search *search, const int *indexes, int count)
{
	const struct job *job = search->context;
	int settings[CANDIDATES_MAX];

	/* The first candidate is the default, which has no setting. */
	for (int i = 0; i < count; i++)
		settings[i] = indexes[i] - 1;
	return settings_candidate(job->settings, settings, count);
}

static int tune(struct search *search, struct job *job)
{
	g_autoptr(GError) error = NULL;
	struct launch launch;

	if (!cli_launch_init(&launch, search->candidates->command, &error))
		return cli_fail(error);
	launch_deinit(&launch);
	g_autofree char *treadle = g_file_read_link("/proc/self/exe", &error);
	if (!(job->treadle = treadle))
		return cli_fail(error);

	cli_say("this runs %s many times, for up to %s\n"
	        "Whatever it changes, it changes each time. Its output is hidden. Ctrl-C stops.",
	        search->candidates->command[0], format_duration(search->budget_ns).text);
	if (!search_run(search, &error))
		return cli_fail(error);
	if (given.json) {
		json_auto_t *result = search_json(search, &job->measure);
		cli_print_json(result);
	} else {
		search_print(search, &job->measure,
		             &(struct terminal){ stdout, cli_wants_colour(STDOUT_FILENO) });
	}
	return search->interrupted ? 128 + SIGINT : 0;
}

static struct settings *read_settings(char **command)
{
	struct settings *settings = settings_create(command);
	GError *error = NULL;

	for (char **text = given.variables; text && *text && !error; text++)
		settings_add_variable(settings, *text, &error);
	for (char **text = given.parameters; text && *text && !error; text++)
		settings_add_parameter(settings, *text, &error);
	if (error)
		cli_usage_error("%s", error->message);
	return settings;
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
	if (key && given.cpu_time)
		cli_usage_error("give a KEY or --cpu-time, not both");
	if (key && !*g_strstrip(key))
		cli_usage_error(
			"KEY is empty\nName a field of the last JSON line that is printed.");
	if (!budget_ns)
		cli_usage_error("--budget leaves no time to run anything\nGive one such as 5m.");

	g_autoptr(Settings) settings = read_settings(command);
	g_autoptr(GRand) random = g_rand_new();
	g_autofree struct candidate *candidates = g_new0(struct candidate, CANDIDATES_MAX);
	struct job job = { .settings = settings, .measure = { key, given.cpu_time } };
	struct search search = {
		.candidates = candidates,
		.size = 1,
		.maximise = given.maximise,
		.budget_ns = budget_ns,
		.run = run_once,
		.choose = choose,
		.combine = combine,
		.context = &job,
		.random = random,
	};

	candidates[0] = settings_candidate(settings, NULL, 0);
	int status = tune(&search, &job);
	for (int i = 0; i < search.size; i++)
		candidate_deinit(&candidates[i]);
	return status;
}
