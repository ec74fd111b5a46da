#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/child_output.h"
#include "cli/cli.h"
#include "cli/controls.h"
#include "cli/live.h"
#include "cli/placement.h"
#include "cli/traces.h"
#include "output/top/screen.h"
#include "topology/machine.h"

static char *interval_text, *duration_text, *keep_text, *sort_text, *filter_text;
static gboolean plain;

static const GOptionEntry options[] = {
	{ "interval", 0, 0, G_OPTION_ARG_FILENAME, &interval_text, "Refresh every T (default 1s)",
	  "T" },
	{ "duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration_text, "Leave after T", "T" },
	{ "keep", 0, 0, G_OPTION_ARG_FILENAME, &keep_text,
	  "The history that 's' saves (default 10s)", "T" },
	{ "sort", 0, 0, G_OPTION_ARG_FILENAME, &sort_text,
	  "held, wait, lock, longest, cpu, runq or name", "COLUMN" },
	{ "filter", 0, 0, G_OPTION_ARG_FILENAME, &filter_text,
	  "Show threads with this name, PID or TID", "TEXT" },
	{ "plain", 0, 0, G_OPTION_ARG_NONE, &plain, "Print lines, even on a terminal", NULL },
	{ 0 },
};

static const struct usage usage = {
	.operands = "(-p PID | -- COMMAND [ARG...])",
	.summary = "Shows a running program's threads, live: what each waits for, who has that,\n"
		   "and which line is at fault. Press ? on the screen for its keys.",
	.examples = "  treadle top -p 1234\n"
		    "  treadle top -- python3 app.py\n"
		    "  treadle top --plain --duration 10s -p 1234",
	.options = { options, span_options, target_options, control_options },
	.binding_options = bind_options,
	.takes_command = true,
};

struct top {
	struct live live;
	uint64_t interval, duration, refreshed;
	struct selection selection;
	struct top_model *model;
	struct top_snapshot *snapshot; /* the one on show */
	/* Only with a screen. */
	struct screen screen;
	struct child_output log;
	struct machine *machine;
	struct load_meter *load;
	struct clip *paused; /* the history as it was at the pause */
	GPtrArray *saved;    /* paths */
};

static enum column parse_sort(char *text)
{
	if (!text)
		return COLUMN_HELD;
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (!g_ascii_strcasecmp(g_strstrip(text), table_columns[column].name))
			return column;
	cli_usage_error(
		"--sort: '%s' is not a column\nGive held, wait, lock, longest, cpu, runq or name.",
		text);
}

/* CPU and RUNQ lag behind the other columns by up to this long. */
static uint64_t kernel_period(const struct top *top)
{
	return top->interval / 10;
}

static uint32_t read_stack(void *top, uint32_t thread)
{
	return session_stack(target_session(((struct top *)top)->live.target), thread);
}

static bool step(struct top *top, int wake_fd)
{
	bool more = live_step(&top->live, wake_fd);

	top_model_advance(top->model, top->live.now);
	return more;
}

/* `frozen`: the period ends, but what is on show stays. */
static void refresh_snapshot(struct top *top, bool frozen)
{
	/* A stack that is read now does not belong to a picture of some seconds ago. */
	bool is_past = frozen || (top->live.chooser && top->live.chooser->lags);
	struct top_snapshot *snapshot =
		top_snapshot_create(top->model, top->live.now, is_past ? NULL : read_stack, top);

	top_snapshot_destroy(frozen ? snapshot : top->snapshot);
	if (!frozen)
		top->snapshot = snapshot;
	if (!frozen && top->load && top->live.now)
		load_meter_read(top->load);
	top->refreshed = top->live.now;
	live_forget(&top->live, top_model_horizon(top->model));
}

/* On the beat, so that the timeline moves by whole columns. */
static bool refresh_is_due(const struct top *top)
{
	return top->live.now / top->interval > top->refreshed / top->interval;
}

/* False once the lines cannot be written. */
static bool print_snapshot(struct top *top)
{
	refresh_snapshot(top, false);
	table_print(stdout, top->live.catalog, top->snapshot, &top->selection);
	if (!fflush(stdout) && !ferror(stdout))
		return true;
	/* A reader that has seen enough, such as head, is no failure. */
	if (errno == EPIPE)
		clearerr(stdout);
	return false;
}

/* Both return whether there was still something to record. */
static bool print_lines(struct top *top)
{
	for (;;) {
		bool more = step(top, -1);
		bool last = !more || top->live.now >= top->duration;
		if (((last || refresh_is_due(top)) && !print_snapshot(top)) || last)
			return more;
	}
}

static char *save_clip(const struct clip *clip, GError **error)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *stem = g_date_time_format(now, "top-%Y%m%d-%H%M%S");
	g_autofree char *path = g_strconcat(stem, ".treadle", NULL);

	for (int copy = 2; !access(path, F_OK); copy++) {
		g_free(path);
		path = g_strdup_printf("%s-%d.treadle", stem, copy);
	}
	return clip_save(clip, path, error) ? g_steal_pointer(&path) : NULL;
}

static void save(struct top *top)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(clip_t) fresh =
		top->paused ? NULL : clip_create(top->live.flight, top->live.recorded, &error);
	const struct clip *clip = top->paused ?: fresh;
	char *path = clip ? save_clip(clip, &error) : NULL;

	top->screen.view.message =
		path ? g_strdup_printf("Saved %s as %s",
	                               format_duration(clip->end - clip->start).text, path)
		     : g_strdup(error->message);
	if (path)
		g_ptr_array_add(top->saved, path);
}

static void pause_or_resume(struct top *top)
{
	g_autoptr(GError) error = NULL;

	g_clear_pointer(&top->paused, clip_destroy);
	if (top->screen.view.paused &&
	    !(top->paused = clip_create(top->live.flight, top->live.recorded, &error)))
		top->screen.view.message = g_strdup(error->message);
}

static void draw(struct top *top)
{
	bool wanted = top->log.path && top->screen.view.page == PAGE_OUTPUT;
	g_autofree char *output = wanted ? child_output_tail(&top->log) : NULL;

	screen_draw(&top->screen.view,
	            &(struct scene){ top->live.catalog, top->snapshot, top->machine->topology,
	                             top->load, output });
}

static bool show_screen(struct top *top)
{
	refresh_snapshot(top, false);
	draw(top);
	while (step(top, fileno(top->screen.in))) {
		bool stale = refresh_is_due(top);
		if (stale)
			refresh_snapshot(top, top->screen.view.paused);
		for (enum action action; (action = screen_key(&top->screen, top->snapshot));) {
			if (action == ACTION_QUIT)
				return true;
			if (action == ACTION_SAVE)
				save(top);
			else if (action == ACTION_PAUSE)
				pause_or_resume(top);
			stale = true;
		}
		if (top->live.now >= top->duration)
			return true;
		if (stale)
			draw(top);
	}
	return false;
}

/* The program's output is copied to the terminal for as long as the program runs. */
static void follow_program(struct top *top, bool running)
{
	if (running)
		cli_say("the program goes on; Ctrl-C interrupts it");
	while (!target_wait(top->live.target, 100 * NS_PER_MS))
		child_output_follow(&top->log);
}

static bool run(struct top *top, GError **error)
{
	bool launches = !target_is_attached(top->live.target);
	bool has_screen = !plain && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
	                  screen_init(&top->screen, STDIN_FILENO, STDOUT_FILENO,
	                              cli_wants_colour(STDOUT_FILENO), &top->selection);
	bool started =
		(!has_screen || (top->machine = machine_create(NULL, NULL, DETAIL_CORES, error))) &&
		(!has_screen || !launches || child_output_init(&top->log, error)) &&
		live_start(&top->live, kernel_period(top), true, error);
	bool running = false;

	if (started) {
		top->load = has_screen ? load_meter_create() : NULL;
		running = has_screen ? show_screen(top) : print_lines(top);
	}
	if (has_screen)
		screen_deinit(&top->screen);
	child_output_restore(&top->log);
	for (size_t i = 0; i < top->saved->len; i++)
		cli_say("saved a trace; next: treadle report %s", (char *)top->saved->pdata[i]);
	if (started)
		live_stop(&top->live);
	if (started && top->log.path)
		follow_program(top, running);
	child_output_deinit(&top->log, !running);
	return started;
}

int command_top(int argc, char **argv)
{
	g_auto(GStrv) command = cli_parse(&usage, argc, argv);
	g_autoptr(GError) error = NULL;
	struct top top = {
		.interval = cli_duration("--interval", interval_text, NS_PER_S),
		.duration = cli_duration("--duration", duration_text, UINT64_MAX),
		.selection = { parse_sort(sort_text), filter_text ?: "" },
	};

	if (top.interval < TOP_CELL_NS || top.interval > 60 * NS_PER_S)
		cli_usage_error("--interval: %s is out of range\nGive a time from 250ms to 60s.",
		                interval_text);
	if (!live_init(&top.live, command, live_keep(keep_text), &error))
		return cli_fail(error);
	top.saved = g_ptr_array_new_with_free_func(g_free);
	top.model = top_model_create(top.live.catalog, top.live.flight, top.live.chooser,
	                             kernel_period(&top));
	top.live.sink = top_model_feed;
	top.live.context = top.model;

	int failure = run(&top, &error) ? 0 : cli_fail(error);
	g_clear_pointer(&top.load, load_meter_destroy);
	g_clear_pointer(&top.machine, machine_destroy);
	g_ptr_array_unref(top.saved);
	clip_destroy(top.paused);
	top_snapshot_destroy(top.snapshot);
	top_model_destroy(top.model);
	int status = live_deinit(&top.live);
	return failure ?: status;
}
