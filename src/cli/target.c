#include "cli/target.h"

#include <poll.h>
#include <sys/resource.h>

#include "base/units.h"
#include "capture/guest.h"
#include "cli/cli.h"
#include "cli/controls.h"
#include "cli/placement.h"
#include "topology/facts.h"
#include "wire/settings.h"

struct target {
	struct launch launch;
	struct binding *binding;
	struct session *session;
	struct catalog *catalog;
	json_t *facts;
	uint64_t period;
	uint64_t ended_at; /* of the program that treadle started; 0 while it runs */
	bool announced;
};

static char *pid_text;

const GOptionEntry target_options[] = {
	{ "pid", 'p', 0, G_OPTION_ARG_FILENAME, &pid_text, "Attach to this running process",
	  "PID" },
	{ 0 },
};

/* The program and its script only: other arguments may hold secrets. */
static json_t *command_fact(char **command)
{
	g_autofree char *program = g_path_get_basename(command[0]);
	g_autofree char *script = NULL;

	for (char **word = command + 1; *word && !script; word++)
		if (g_str_has_suffix(*word, ".py") && g_file_test(*word, G_FILE_TEST_IS_REGULAR))
			script = g_path_get_basename(*word);
	g_autofree char *text = g_strjoin(" ", program, script, NULL);
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	return json_string(valid);
}

struct target *target_create(char **command, GError **error)
{
	if (!*command && !pid_text)
		cli_usage_error("no program was given\nEnd with -- COMMAND, or give -p PID.");
	if (*command && pid_text)
		cli_usage_error("both a command and -p were given\nGive one of them.");

	struct target *target = g_new0(struct target, 1);
	target->facts = json_object();
	if (!launch_init(&target->launch, command, error) ||
	    !gil_controls_apply(&target->launch, error) ||
	    !binding_create(&target->launch, target->facts, &target->binding, error)) {
		target_finish(target);
		return NULL;
	}
	json_object_set_new(target->facts, "command", command_fact(command));
	return target;
}

/* Each process costs a descriptor or two. The program has been forked, so it keeps its limit. */
static void allow_many_files(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static bool start_program(struct target *target, GError **error)
{
	struct launch *launch = &target->launch;
	enum linkage linkage = program_linkage(launch->path);

	launch_setenv(launch, WIRE_RECORDER_VARIABLE, session_address(target->session));
	/* The loader would complain on the program's standard error. */
	if (linkage != LINKAGE_FOREIGN && !launch_preload(launch, "probe", error))
		return false;
	if (!launch_spawn(launch, error))
		return false;
	allow_many_files();
	session_watch(target->session, launch->pid, true);
	binding_step(target->binding, launch->pid);
	return launch_release(launch, error);
}

bool target_start(struct target *target, struct catalog *catalog,
                  const struct session_options *options, event_sink *sink, void *context,
                  GError **error)
{
	target->catalog = catalog;
	target->period = options->period;
	target->session = session_create(catalog, options, sink, context, error);
	if (!target->session || !start_program(target, error))
		return false;
	json_object_update(catalog_facts(catalog), target->facts);
	/* Only now, so that the program does not wait for it. */
	json_object_set_new(catalog_facts(catalog), "topology", topology_facts());
	return true;
}

struct session *target_session(const struct target *target)
{
	return target->session;
}

bool target_is_attached(const struct target *target)
{
	return !target->launch.argv;
}

static void sleep_until_woken(struct target *target, int wake_fd, uint64_t timeout)
{
	struct pollfd fds[] = { { launch_fd(&target->launch), POLLIN, 0 }, { wake_fd, POLLIN, 0 } };
	uint64_t idle = binding_step(target->binding, target->launch.pid) * NS_PER_MS;

	timeout = MIN(timeout, idle);
	ppoll(fds, G_N_ELEMENTS(fds), &(struct timespec){ timeout / NS_PER_S, timeout % NS_PER_S },
	      NULL);
}

/* A daemon outlives the command that started it, and is what the user came to see. */
static bool descendants_go_on(struct target *target, uint64_t now)
{
	size_t left = session_pythons(target->session);

	if (left && !target->announced && now - target->ended_at > NS_PER_S) {
		cli_say("%s has ended, but left Python running; Ctrl-C stops the recording",
		        target->launch.argv[0]);
		target->announced = true;
	}
	return left;
}

bool target_step(struct target *target, int wake_fd, uint64_t *now)
{
	bool interrupted = false;

	sleep_until_woken(target, wake_fd, target->period);
	bool had_ended = target->ended_at, ended = launch_check(&target->launch, &interrupted);
	if (ended)
		session_recheck(target->session);
	*now = session_step(target->session);
	if (!ended)
		return true;
	if (!had_ended)
		target->ended_at = *now;
	return !(had_ended && interrupted) && descendants_go_on(target, *now);
}

uint64_t target_stop(struct target *target)
{
	uint64_t end = session_finish(target->session);

	g_clear_pointer(&target->session, session_destroy);
	return end;
}

bool target_wait(struct target *target, uint64_t timeout)
{
	if (!target->launch.pid || launch_check(&target->launch, NULL))
		return true;
	sleep_until_woken(target, -1, timeout);
	return launch_check(&target->launch, NULL);
}

int target_finish(struct target *target)
{
	g_clear_pointer(&target->session, session_destroy);
	while (!target_wait(target, NS_PER_S))
		continue;

	int status = target->launch.pid ? launch_reap(&target->launch) : 0;
	binding_destroy(target->binding);
	launch_deinit(&target->launch);
	json_decref(target->facts);
	g_free(target);
	return launch_mirror(status);
}
