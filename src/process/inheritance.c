#include "process/inheritance.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "linux/fatal_calls.h"

static const int timer_kinds[] = { ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF };

void inheritance_take(struct inheritance *inheritance)
{
	sigset_t all;

	*inheritance = (struct inheritance){ .parent = getpid() };
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &inheritance->blocked);
	for (size_t i = 0; i < G_N_ELEMENTS(timer_kinds) && !seccomp_kills(SYS_setitimer); i++)
		setitimer(timer_kinds[i], &(struct itimerval){ 0 }, &inheritance->timers[i]);
	prctl(PR_GET_PDEATHSIG, &inheritance->parent_death_signal);
	prctl(PR_GET_CHILD_SUBREAPER, &inheritance->is_subreaper);

	int policy = UNLESS_FATAL(sched_getscheduler, sched_getscheduler(0));
	if (policy > 0 && policy & SCHED_RESET_ON_FORK && !seccomp_kills(SYS_sched_setscheduler) &&
	    !seccomp_kills(SYS_setpriority)) {
		inheritance->policy = policy;
		inheritance->nice = getpriority(PRIO_PROCESS, 0);
		sched_getparam(0, &inheritance->priority);
	}
}

/* systemd's sockets and watchdog count only for the process that these name. */
static char **rename_service(char **environment, int parent)
{
	static const char *const names[] = { "LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID" };
	char own[16];

	g_snprintf(own, sizeof(own), "%d", getpid());
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (atoi(g_environ_getenv(environment, names[i]) ?: "") != parent)
			continue;
		environment = g_environ_setenv(environment, names[i], own, TRUE);
		/* A second check of the same thing, which is made only where it is set. */
		environment = g_environ_unsetenv(environment, "LISTEN_PIDFDID");
	}
	return environment;
}

char **inheritance_hand_on(const struct inheritance *inheritance, char **environment)
{
	for (size_t i = 0; i < G_N_ELEMENTS(timer_kinds); i++)
		if (timerisset(&inheritance->timers[i].it_value))
			setitimer(timer_kinds[i], &inheritance->timers[i], NULL);
	/* treadle can pass on any other. */
	if (inheritance->parent_death_signal == SIGKILL)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (inheritance->is_subreaper)
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (inheritance->policy) {
		sched_setscheduler(0, inheritance->policy, &inheritance->priority);
		setpriority(PRIO_PROCESS, 0, inheritance->nice);
	}
	pthread_sigmask(SIG_SETMASK, &inheritance->blocked, NULL);
	return rename_service(environment, inheritance->parent);
}

/* A lock of this kind does not pass to a child, and any close would end it. */
static bool has_our_record_lock(int fd)
{
	struct flock lock = { .l_type = F_WRLCK };

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK && lock.l_pid == getpid();
}

void inheritance_close_descriptors(bool keep_output)
{
	g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		int fd = atoi(name);
		/* treadle's own are all closed on exec. */
		if (fcntl(fd, F_GETFD) != 0 || has_our_record_lock(fd))
			continue;
		if (fd > STDERR_FILENO)
			close(fd);
		else if (fd == STDIN_FILENO || (fd == STDOUT_FILENO && !keep_output))
			dup2(nothing, fd);
	}
	close(nothing);
}
