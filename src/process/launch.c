#include "process/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "process/inheritance.h"
#include "process/preload.h"
#include "process/stand_in.h"

static bool cannot_run(const char *name, int code, bool exists, GError **error)
{
	const char *remedy = "Check its spelling, or give its full path.";

	if (exists && code == ENOENT)
		remedy = "Its interpreter is missing: check its #! line and its line ends.";
	else if (exists && g_str_has_suffix(name, ".py"))
		remedy = "Put the interpreter in front of it: -- python3 FILE.";
	else if (exists)
		remedy = "Give a program that you may execute.";
	return error_set_code(error, code == ENOENT ? ERROR_NOT_FOUND : ERROR_NOT_RUNNABLE,
	                      "cannot run %s: %s\n%s", name,
	                      code == ENOENT && !exists ? "no such command" : g_strerror(code),
	                      remedy);
}

bool launch_init(struct launch *launch, char **argv, GError **error)
{
	*launch = (struct launch){ .gate = -1, .failure = -1, .notifications.socket = -1 };
	launch->path = g_find_program_in_path(argv[0]);
	if (!launch->path) {
		bool exists = !access(argv[0], F_OK) &&
		              (strchr(argv[0], '/') || g_str_has_suffix(argv[0], ".py"));
		return cannot_run(argv[0], exists ? EACCES : ENOENT, exists, error);
	}
	/* As it was written, since a script learns its own name from this. */
	if (strchr(argv[0], '/')) {
		g_free(launch->path);
		launch->path = g_strdup(argv[0]);
	}
	launch->argv = g_strdupv(argv);
	launch->environment = g_get_environ();
	return true;
}

void launch_deinit(struct launch *launch)
{
	g_clear_pointer(&launch->stand_in, stand_in_destroy);
	if (launch->argv)
		notifications_deinit(&launch->notifications);
	g_clear_pointer(&launch->argv, g_strfreev);
	g_clear_pointer(&launch->environment, g_strfreev);
	g_clear_pointer(&launch->path, g_free);
}

void launch_setenv(struct launch *launch, const char *name, const char *value)
{
	launch->environment = g_environ_setenv(launch->environment, name, value, TRUE);
}

static void prepend(struct launch *launch, const char *name, const char *item)
{
	const char *old = g_environ_getenv(launch->environment, name) ?: "";
	g_autofree char *list = g_strjoin(":", item, *old ? old : NULL, NULL);

	if (!strstr(old, item))
		launch_setenv(launch, name, list);
}

bool launch_preload(struct launch *launch, const char *preload, GError **error)
{
	g_autofree char *path = preload_path(preload, program_linkage(launch->path), error);

	if (!path)
		return false;
	if (strpbrk(path, ":;$"))
		return error_set(error,
		                 "the loader cannot be given the path %s\n"
		                 "Move treadle to a folder with no ':', ';' or '$' in it.",
		                 path);
	/* A space ends an item of LD_PRELOAD, but not one of the search path. */
	char *item = path;
	if (strchr(path, ' ')) {
		item = strrchr(path, '/');
		*item++ = 0;
		prepend(launch, "LD_LIBRARY_PATH", path);
	}
	prepend(launch, "LD_PRELOAD", item);
	/* preload/common/sanitizer.c does this too, but a program's own defaults replace it. */
	prepend(launch, "ASAN_OPTIONS", "verify_asan_link_order=0");
	return true;
}

static int become_program(struct launch *launch)
{
	if (launch->before_exec)
		launch->before_exec(launch->context);
	/* Not execve: a script with no #! line runs under sh, as it does from a shell. */
	execvpe(launch->path, launch->argv, launch->environment);
	return errno;
}

void launch_exec(struct launch *launch, GError **error)
{
	cannot_run(launch->argv[0], become_program(launch), true, error);
}

static bool cannot_start(const struct launch *launch, GError **error)
{
	return error_set_code(error, ERROR_NOT_RUNNABLE,
	                      "cannot start %s: %s\n"
	                      "Raise the limits on processes and open files (ulimit -u, -n).",
	                      launch->argv[0], g_strerror(errno));
}

bool launch_spawn(struct launch *launch, GError **error)
{
	struct inheritance inheritance;
	int gate[2], failure[2], pid;

	launch->environment = notifications_init(&launch->notifications, launch->environment);
	inheritance_take(&inheritance);
	if (pipe2(gate, O_CLOEXEC) || pipe2(failure, O_CLOEXEC) || (pid = fork()) < 0)
		return cannot_start(launch, error);
	if (!pid) {
		char go;
		close(gate[1]);
		if (read(gate[0], &go, 1) != 1)
			_exit(ERROR_FAILED);
		launch->environment = inheritance_hand_on(&inheritance, launch->environment);
		int code = become_program(launch);
		_exit(write(failure[1], &code, sizeof(code)) < 0 ? ERROR_FAILED
		                                                 : ERROR_NOT_RUNNABLE);
	}
	close(gate[0]);
	close(failure[1]);
	if (!launch->keeps_descriptors)
		inheritance_close_descriptors(launch->keeps_output);
	if (!(launch->stand_in = stand_in_create(pid, launch->argv, &launch->notifications))) {
		cannot_start(launch, error);
		close(gate[1]);
		close(failure[0]);
		waitpid(pid, NULL, 0);
		return false;
	}
	launch->pid = pid;
	launch->gate = gate[1];
	launch->failure = failure[0];
	return true;
}

bool launch_release(struct launch *launch, GError **error)
{
	int code = 0;
	bool failed = write(launch->gate, "", 1) == 1 &&
	              read(launch->failure, &code, sizeof(code)) == sizeof(code);

	close(launch->gate);
	close(launch->failure);
	if (!failed)
		return true;
	launch_reap(launch);
	return cannot_run(launch->argv[0], code, true, error);
}

int launch_fd(const struct launch *launch)
{
	return stand_in_fd(launch->stand_in);
}

bool launch_check(struct launch *launch, bool *interrupted)
{
	return stand_in_check(launch->stand_in, interrupted);
}

int launch_reap(struct launch *launch)
{
	int status = 0;

	while (!launch_check(launch, NULL))
		poll(&(struct pollfd){ launch_fd(launch), POLLIN, 0 }, 1, -1);
	/* First, as it must not signal an id that has been given back. */
	g_clear_pointer(&launch->stand_in, stand_in_destroy);
	waitpid(launch->pid, &status, 0);
	launch->pid = 0;
	return status;
}

int launch_mirror(int wait_status)
{
	return stand_in_mirror(wait_status);
}
