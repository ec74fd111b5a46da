#include "process/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "process/preload.h"
#include "process/signal_forwarding.h"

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
	*launch = (struct launch){ .gate = -1, .failure = -1 };
	launch->path = g_find_program_in_path(argv[0]);
	if (!launch->path) {
		bool exists = !access(argv[0], F_OK) &&
		              (strchr(argv[0], '/') || g_str_has_suffix(argv[0], ".py"));
		return cannot_run(argv[0], exists ? EACCES : ENOENT, exists, error);
	}
	launch->argv = g_strdupv(argv);
	launch->environment = g_get_environ();
	return true;
}

void launch_deinit(struct launch *launch)
{
	g_clear_pointer(&launch->argv, g_strfreev);
	g_clear_pointer(&launch->environment, g_strfreev);
	g_clear_pointer(&launch->path, g_free);
	g_clear_pointer(&launch->signal_forwarding, signal_forwarding_destroy);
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

/* systemd's sockets and watchdog count only for the process that these name. */
static void inherit_service(struct launch *launch, int parent)
{
	static const char *const names[] = { "LISTEN_PID", "WATCHDOG_PID" };
	char own[16];

	g_snprintf(own, sizeof(own), "%d", getpid());
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (atoi(g_environ_getenv(launch->environment, names[i]) ?: "") != parent)
			continue;
		launch_setenv(launch, names[i], own);
		/* A second check of the same thing, which is made only where it is set. */
		launch->environment = g_environ_unsetenv(launch->environment, "LISTEN_PIDFDID");
	}
}

bool launch_spawn(struct launch *launch, GError **error)
{
	int gate[2], failure[2], parent = getpid();

	if (!(launch->signal_forwarding = signal_forwarding_create()) || pipe2(gate, O_CLOEXEC) ||
	    pipe2(failure, O_CLOEXEC) || (launch->pid = fork()) < 0) {
		launch->pid = 0;
		return error_set_code(
			error, ERROR_NOT_RUNNABLE,
			"cannot start %s: %s\n"
			"Raise the limits on processes and open files (ulimit -u, -n).",
			launch->argv[0], g_strerror(errno));
	}
	if (!launch->pid) {
		char go;
		close(gate[1]);
		if (read(gate[0], &go, 1) != 1)
			_exit(ERROR_FAILED);
		signal_forwarding_restore(launch->signal_forwarding);
		inherit_service(launch, parent);
		int code = become_program(launch);
		_exit(write(failure[1], &code, sizeof(code)) < 0 ? ERROR_FAILED
		                                                 : ERROR_NOT_RUNNABLE);
	}
	close(gate[0]);
	close(failure[1]);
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
	return signal_forwarding_fd(launch->signal_forwarding);
}

bool launch_check(struct launch *launch, bool *interrupted)
{
	siginfo_t child = { 0 };

	if (signal_forwarding_pass(launch->signal_forwarding, launch->pid) && interrupted)
		*interrupted = true;
	return waitid(P_PID, launch->pid, &child, WEXITED | WNOHANG | WNOWAIT) || child.si_pid;
}

int launch_reap(struct launch *launch)
{
	int status = 0;

	while (!launch_check(launch, NULL))
		poll(&(struct pollfd){ launch_fd(launch), POLLIN, 0 }, 1, -1);
	waitpid(launch->pid, &status, 0);
	launch->pid = 0;
	g_clear_pointer(&launch->signal_forwarding, signal_forwarding_destroy);
	return status;
}

int launch_mirror(int wait_status)
{
	if (!WIFSIGNALED(wait_status))
		return WEXITSTATUS(wait_status);

	/* A shell stops a loop only when Ctrl-C killed its child, not for status 130. */
	int number = WTERMSIG(wait_status);
	sigset_t one;
	sigemptyset(&one);
	sigaddset(&one, number);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(number, SIG_DFL);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &one, NULL);
	return 128 + number;
}
