#include <poll.h>

#include "cli/binding.h"
#include "cli/cli.h"
#include "cli/controls.h"
#include "cli/placement.h"

static const struct usage usage = {
	.operands = "-- COMMAND [ARG...]",
	.summary = "Runs a program with a GIL policy or CPU binding, and records nothing.\n"
		   "erl's +sbt, +stbt and +sct stand for --bind, --try-bind and --sct.",
	.examples = "  treadle run --gil fair -- python3 server.py\n"
		    "  treadle run --bind db --threads 'worker-*' -- ./server\n"
		    "  treadle run --bind db --per process -- gunicorn -w 8 --threads 4 app:app\n"
		    "  treadle run +sbt ts +sct L0-3c0-3 -- ./server",
	.options = { control_options },
	.binding_options = bind_options,
	.takes_command = true,
};

/*
 * Binding needs treadle to stay: it keeps the slot table alive across an exec, follows programs
 * that cannot load the bind library, and says when nothing got bound.
 */
static bool supervise(struct launch *launch, struct binding *binding, int *wait_status,
                      GError **error)
{
	if (!launch_spawn(launch, error))
		return false;
	int idle_ms = binding_step(binding, launch->pid);
	if (!launch_release(launch, error))
		return false;

	for (;;) {
		poll(&(struct pollfd){ launch_fd(launch), POLLIN, 0 }, 1, idle_ms);
		if (launch_check(launch, NULL))
			break;
		idle_ms = binding_step(binding, launch->pid);
		binding_check_cpu_conflicts(binding);
	}
	*wait_status = launch_reap(launch);
	return true;
}

int command_run(int argc, char **argv)
{
	g_auto(GStrv) command = cli_parse(&usage, argc, argv);
	if (!command[0])
		cli_usage_error("name a command to run, after --");

	g_autoptr(GError) error = NULL;
	struct launch launch;
	struct binding *binding = NULL;
	int wait_status = 0;

	if (cli_launch_init(&launch, command, &error) && controls_apply(&launch, &error) &&
	    binding_create(&launch, NULL, &binding, &error)) {
		if (binding)
			supervise(&launch, binding, &wait_status, &error);
		else
			launch_exec(&launch, &error);
	}
	binding_destroy(binding);
	launch_deinit(&launch);
	return error ? cli_fail(error) : launch_mirror(wait_status);
}
