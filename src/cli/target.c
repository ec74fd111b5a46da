#include "cli/target.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/attach.h"
#include "cli/binding.h"
#include "cli/cli.h"
#include "cli/controls.h"
#include "cli/placement.h"
#include "linux/fatal_calls.h"
#include "process/attach/process.h"
#include "process/preload.h"
#include "topology/facts.h"
#include "wire/seccomp.h"
#include "wire/settings.h"

struct target {
	struct launch launch;
	struct binding *binding;
	struct session *session;
	struct catalog *catalog;
	json_t *facts;
	uint64_t ended_at; /* of the program that treadle started; 0 while it runs */
	bool announced;
	/* With -p. */
	int pid, signals;
	struct attach *attach;
};

static char *pid_text;

const GOptionEntry target_options[] = {
	{ "pid", 'p', 0, G_OPTION_ARG_FILENAME, &pid_text, "Attach to this running process",
	  "PID" },
	{ 0 },
};

/* The program and its script only: other arguments may hold secrets. */
static json_t *command_fact(char **command, bool own_files)
{
	/* A server may have rewritten its command line as one word. */
	g_autofree char *first = g_strndup(command[0], strcspn(command[0], own_files ? "" : " "));
	g_autofree char *program = g_path_get_basename(first);
	g_autofree char *script = NULL;

	for (char **word = command + 1; *word && !script; word++)
		if (g_str_has_suffix(*word, ".py") &&
		    (own_files ? g_file_test(*word, G_FILE_TEST_IS_REGULAR)
		               : !strpbrk(*word, "= \n")))
			script = g_path_get_basename(*word);
	g_autofree char *text = g_strjoin(" ", program, script, NULL);
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	return json_string(valid);
}

static bool any_given(const GOptionEntry *options, const char **name)
{
	for (; options->long_name; options++) {
		*name = options->long_name;
		if (options->arg == G_OPTION_ARG_NONE ? *(gboolean *)options->arg_data
		                                      : *(char **)options->arg_data != NULL)
			return true;
	}
	return false;
}

static void choose_process(struct target *target)
{
	const char *option;
	size_t size = 0;

	if (any_given(control_options, &option))
		cli_usage_error(
			"--%s cannot be added to a running process\nStart it under treadle.",
			option);
	if (any_given(bind_options, &option))
		cli_usage_error(
			"--%s cannot be used with -p\nBind a running process with 'treadle pin'.",
			option);
	target->pid = cli_pid(pid_text);

	g_autofree char *line = procfs_file(target->pid, "cmdline", &size);
	g_autoptr(GPtrArray) words = g_ptr_array_new();
	for (size_t at = 0; at < size; at += strlen(line + at) + 1)
		g_ptr_array_add(words, line + at);
	g_ptr_array_add(words, NULL);
	if (size)
		json_object_set_new(target->facts, "command",
		                    command_fact((char **)words->pdata, false));
}

struct target *target_create(char **command, GError **error)
{
	if (!*command && !pid_text)
		cli_usage_error("no program was given\nEnd with -- COMMAND, or give -p PID.");
	if (*command && pid_text)
		cli_usage_error("both a command and -p were given\nGive one of them.");

	struct target *target = g_new0(struct target, 1);
	target->facts = json_object();
	target->signals = -1;
	if (pid_text) {
		choose_process(target);
		return target;
	}
	if (!cli_launch_init(&target->launch, command, error) ||
	    !controls_apply(&target->launch, error) ||
	    !binding_create(&target->launch, target->facts, &target->binding, error)) {
		target_finish(target);
		return NULL;
	}
	json_object_set_new(target->facts, "command", command_fact(command, true));
	if (!g_strcmp0(g_environ_getenv(target->launch.environment, WIRE_POLICY_VARIABLE), "fair"))
		json_object_set_new(target->facts, "gil_policy", json_string("fair"));
	return target;
}

void target_keep_output(struct target *target)
{
	target->launch.keeps_output = true;
}

/* Each process costs a descriptor or two. The program has been forked, so it keeps its limit. */
static void allow_many_files(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static bool add_probe(struct target *target, GError **error)
{
	struct launch *launch = &target->launch;
	g_autofree char *filters = g_strdup_printf("%u", seccomp_filter_count());

	if (seccomp_probe_obstacle()) {
		catalog_note(target->catalog,
		             "No Python was recorded, since a seccomp filter kills for calling %s. "
		             "Allow that call; under systemd, in SystemCallFilter=.",
		             seccomp_probe_obstacle());
		return true;
	}
	launch_setenv(launch, WIRE_RECORDER_VARIABLE, session_address(target->session));
	launch_setenv(launch, WIRE_FILTERS_VARIABLE, filters);
	/* The loader would complain on the program's standard error. */
	return program_linkage(launch->path) == LINKAGE_FOREIGN ||
	       launch_preload(launch, "probe", error);
}

static bool start_program(struct target *target, GError **error)
{
	struct launch *launch = &target->launch;

	if (!add_probe(target, error) || !launch_spawn(launch, error))
		return false;
	allow_many_files();
	session_watch(target->session, launch->pid, true);
	binding_step(target->binding, launch->pid);
	return launch_release(launch, error);
}

/* These end the recording in good order. None is the program's business. */
static bool attach_program(struct target *target, GError **error)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGQUIT, SIGHUP };
	sigset_t taken;

	sigemptyset(&taken);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
		struct sigaction now;
		sigaction(numbers[i], NULL, &now);
		if (numbers[i] != SIGHUP || now.sa_handler != SIG_IGN) /* nohup */
			sigaddset(&taken, numbers[i]);
	}
	sigprocmask(SIG_BLOCK, &taken, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	target->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	allow_many_files();
	target->attach = attach_create(target->pid, target->session, target->catalog, error);
	return target->attach;
}

bool target_start(struct target *target, struct catalog *catalog,
                  const struct session_options *options, event_sink *sink, void *context,
                  GError **error)
{
	target->catalog = catalog;
	target->session = session_create(catalog, options, sink, context, error);
	if (!target->session || !(target->pid ? attach_program : start_program)(target, error))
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
	return target->pid;
}

static void sleep_until_woken(struct target *target, int wake_fd, uint64_t timeout)
{
	int signals = target->pid ? target->signals : launch_fd(&target->launch);
	struct pollfd fds[] = { { signals, POLLIN, 0 }, { wake_fd, POLLIN, 0 } };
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

static bool step_attached(struct target *target, uint64_t *now)
{
	struct signalfd_siginfo stop;

	*now = session_step(target->session);
	return read(target->signals, &stop, sizeof(stop)) < 0 && attach_step(target->attach);
}

bool target_step(struct target *target, int wake_fd, uint64_t *now)
{
	bool interrupted = false;

	sleep_until_woken(target, wake_fd, session_pause(target->session));
	if (target->attach)
		return step_attached(target, now);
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

static void end_session(struct target *target)
{
	/* Without a session the rings say "stop", and a busy probe leaves by itself. */
	g_clear_pointer(&target->session, session_destroy);
	g_clear_pointer(&target->attach, attach_destroy);
}

uint64_t target_stop(struct target *target)
{
	uint64_t end = session_finish(target->session);

	end_session(target);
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
	end_session(target);
	while (!target_wait(target, NS_PER_S))
		continue;

	int status = target->launch.pid ? launch_reap(&target->launch) : 0;
	binding_destroy(target->binding);
	launch_deinit(&target->launch);
	if (target->signals >= 0)
		close(target->signals);
	json_decref(target->facts);
	g_free(target);
	return launch_mirror(status);
}
