#include "process/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "process/signal_forwarding.h"

/* Once the program has ended, a reader of treadle's output is waited for this long. */
#define OUTPUT_PATIENCE NS_PER_S

enum {
	STEP_MS = 4,
	STEP_AFTER_END_MS = 100,
	NOTIFICATIONS_A_STEP = 512,
	STACK_BYTES = 512 << 10,
	/* Sent by treadle to itself, where it only ends a system call. */
	SIGNAL_NUDGE = SIGURG,
};

struct stand_in {
	struct signal_forwarding forwarding;
	const struct notifications *notifications;
	int self, program;
	int arrivals[2], news[2]; /* pipes: from the handler to the thread; from it to the owner */
	pthread_t thread, owner;
	struct sigaction old_actions[NSIG];
	bool reaps_orphans, was_asked_to_stop;
	_Atomic uint64_t owner_seen_at;
	atomic_bool ended, interrupted, resized, must_suspend, crashed, leaving;
};

static struct stand_in *current;

static bool is_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

/* A sanitizer's handlers for faults stay, and a screen's are called from stand_in_check(). */
static bool had_handler(const struct stand_in *stand_in, int number)
{
	void (*handler)(int) = stand_in->old_actions[number].sa_handler;

	return handler != SIG_DFL && handler != SIG_IGN;
}

static void send_to_self(int number)
{
	struct sigaction old;
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, number);
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &old);
	pthread_sigmask(SIG_UNBLOCK, &one, NULL);
	raise(number);
	sigaction(number, &old, NULL);
}

/* A supervisor would take treadle's death for the program's, so the faulting thread just rests. */
static void survive_fault(int number)
{
	static const char words[] =
		"treadle: the recording has crashed and stops here; the program goes on\n";

	if (getpid() != current->self || pthread_equal(pthread_self(), current->thread))
		send_to_self(number);
	current->crashed = true;
	pthread_kill(current->thread, SIGNAL_NUDGE);
	(void)!write(STDERR_FILENO, words, sizeof(words) - 1);
	for (;;)
		pause();
}

static void take_signal(int number, siginfo_t *info, void *context)
{
	int saved = errno;

	if (is_fault(number) && (info->si_code > 0 || info->si_pid == getpid()))
		survive_fault(number);
	(void)!write(current->arrivals[1], info, sizeof(*info));
	errno = saved;
}

static void tell_owner(struct stand_in *stand_in, atomic_bool *news)
{
	*news = true;
	(void)!write(stand_in->news[1], "", 1);
}

/* About treadle's own children, writes and limits. */
static bool is_our_own(const struct stand_in *stand_in, const siginfo_t *info)
{
	if (info->si_code > 0)
		return info->si_signo == SIGCHLD || info->si_signo == SIGXCPU;
	return info->si_pid == stand_in->self || info->si_pid == stand_in->forwarding.witness.pid;
}

static void take_arrivals(struct stand_in *stand_in)
{
	siginfo_t info;

	while (signal_forwarding_has_room(&stand_in->forwarding) &&
	       read(stand_in->arrivals[0], &info, sizeof(info)) == sizeof(info)) {
		int number = info.si_signo;
		if (is_our_own(stand_in, &info))
			continue;
		if (number == SIGWINCH)
			tell_owner(stand_in, &stand_in->resized);
		if (number == SIGINT || number == SIGTERM || number == SIGQUIT) {
			stand_in->was_asked_to_stop = true;
			tell_owner(stand_in, &stand_in->interrupted);
		}
		if (!stand_in->ended)
			signal_forwarding_add(&stand_in->forwarding, &info);
		else if (number == SIGTSTP && !had_handler(stand_in, SIGTSTP))
			send_to_self(number);
	}
}

/* A few at a time, as signals must not wait for a flood of them. */
static void take_notifications(struct stand_in *stand_in)
{
	const struct notifications *notifications = stand_in->notifications;
	int program = stand_in->program, sender;

	for (int left = NOTIFICATIONS_A_STEP;
	     left-- && (sender = notifications_next_sender(notifications, program));) {
		if (sender == program)
			notifications_pass_on(notifications, program);
		else if (sender > 0 && witness_notify(&stand_in->forwarding.witness))
			signal_forwarding_step(&stand_in->forwarding);
		else
			notifications_drop(notifications);
	}
}

/* The process group that has the terminal; -1 without a terminal. Gives it to `heir`, if not 0. */
static int foreground_group(int heir)
{
	int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (terminal < 0)
		return -1;
	if (heir && tcgetpgrp(terminal) == getpgrp())
		tcsetpgrp(terminal, heir);

	int group = tcgetpgrp(terminal);
	close(terminal);
	return group;
}

/* A shell gets its terminal back only when its own child stops. */
static void stop_with_program(struct stand_in *stand_in, int number)
{
	int program = stand_in->program;
	/* In treadle's place it would have led the group already, and so kept the terminal. */
	bool lost_terminal = (number == SIGTTIN || number == SIGTTOU) &&
	                     getpgid(program) == program && getpgrp() == stand_in->self;
	int foreground = foreground_group(lost_terminal ? program : 0);

	if (lost_terminal && foreground == program) {
		killpg(program, SIGCONT);
	} else if (number == SIGSTOP && foreground < 0) {
		/* No shell is waiting, and a service that was stopped is worth recording. */
	} else if (had_handler(stand_in, SIGTSTP)) {
		witness_wake_us_with_program(&stand_in->forwarding.witness);
		tell_owner(stand_in, &stand_in->must_suspend);
	} else {
		witness_wake_us_with_program(&stand_in->forwarding.witness);
		send_to_self(number);
	}
}

/* Looks without reaping, and is true when a child has something to report. */
static bool peek(idtype_t type, int pid, int changes, siginfo_t *change)
{
	change->si_pid = 0;
	return !waitid(type, pid, change, changes | WNOHANG | WNOWAIT) && change->si_pid;
}

static void watch_children(struct stand_in *stand_in)
{
	siginfo_t change;

	while (stand_in->reaps_orphans && peek(P_ALL, 0, WEXITED, &change) &&
	       change.si_pid != stand_in->program && change.si_code != CLD_TRAPPED)
		waitpid(change.si_pid, NULL, WNOHANG);
	if (stand_in->ended || !peek(P_PID, stand_in->program, WEXITED | WSTOPPED, &change) ||
	    change.si_code == CLD_TRAPPED)
		return;
	if (change.si_code != CLD_STOPPED) {
		/* Its last act may have been a signal to its parent, or a notification. */
		take_notifications(stand_in);
		take_arrivals(stand_in);
		signal_forwarding_flush(&stand_in->forwarding);
		tell_owner(stand_in, &stand_in->ended);
	} else if (!stand_in->forwarding.count) { /* what is still held may be its SIGCONT */
		waitid(P_PID, stand_in->program, &(siginfo_t){ 0 }, WSTOPPED | WNOHANG);
		stop_with_program(stand_in, change.si_status);
	}
}

/* The write that is stuck starts again, and then finds /dev/null. */
static void give_up_output(const struct stand_in *stand_in, int fd)
{
	if (poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0))
		return;

	int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (nothing < 0)
		return;
	dup2(nothing, fd);
	close(nothing);
	pthread_kill(stand_in->owner, SIGNAL_NUDGE);
}

/* Bare, the program's caller would be going on by now. */
static void hasten_end(const struct stand_in *stand_in)
{
	int status;

	if (stand_in->crashed && waitpid(stand_in->program, &status, 0) > 0)
		_exit(stand_in_mirror(status) ?: ERROR_FAILED);
	if (stand_in->owner_seen_at + OUTPUT_PATIENCE > monotonic_ns())
		return;
	give_up_output(stand_in, STDERR_FILENO);
	if (stand_in->was_asked_to_stop)
		give_up_output(stand_in, STDOUT_FILENO);
}

static void *stand_for_program(void *context)
{
	struct stand_in *stand_in = context;
	struct signal_forwarding *forwarding = &stand_in->forwarding;
	sigset_t none;

	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	while (!stand_in->leaving) {
		bool has_room = signal_forwarding_has_room(forwarding);
		struct pollfd fds[] = { { has_room ? stand_in->arrivals[0] : -1, POLLIN, 0 },
			                { forwarding->witness.reports, POLLIN, 0 },
			                { stand_in->notifications->socket, POLLIN, 0 } };
		poll(fds, G_N_ELEMENTS(fds),
		     forwarding->count ? STEP_MS
		     : stand_in->ended ? STEP_AFTER_END_MS
		                       : -1);
		take_arrivals(stand_in);
		if (forwarding->count || fds[1].revents)
			signal_forwarding_step(forwarding);
		take_notifications(stand_in);
		watch_children(stand_in);
		if (stand_in->ended)
			hasten_end(stand_in);
	}
	return NULL;
}

/* Handlers, and not a signalfd, as a library's thread need not have the signals blocked. */
static void take_over_signals(struct stand_in *stand_in)
{
	struct sigaction action = { .sa_sigaction = take_signal,
		                    .sa_flags = SA_SIGINFO | SA_RESTART };

	sigfillset(&action.sa_mask);
	for (int number = 1; number < NSIG; number++) {
		sigaction(number, NULL, &stand_in->old_actions[number]);
		if (!is_fault(number) || !had_handler(stand_in, number))
			sigaction(number, &action, NULL);
	}
}

/* The owner is disturbed only by its own faults, by a nudge, and when it was stopped anyway. */
static void unblock_in_owner(void)
{
	sigset_t wanted;

	sigemptyset(&wanted);
	for (int number = 1; number < NSIG; number++)
		if (is_fault(number) || number == SIGNAL_NUDGE || number == SIGCONT)
			sigaddset(&wanted, number);
	pthread_sigmask(SIG_UNBLOCK, &wanted, NULL);
}

static int start_thread(struct stand_in *stand_in)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	int code = pthread_create(&stand_in->thread, &attributes, stand_for_program, stand_in);
	pthread_attr_destroy(&attributes);
	return code;
}

static void release(struct stand_in *stand_in)
{
	witness_deinit(&stand_in->forwarding.witness);
	for (int number = 1; number < NSIG; number++)
		sigaction(number, &stand_in->old_actions[number], NULL);
	for (int end = 0; end < 2; end++) {
		close(stand_in->arrivals[end]);
		close(stand_in->news[end]);
	}
	g_clear_pointer(&current, g_free);
}

struct stand_in *stand_in_create(int program, char **command,
                                 const struct notifications *notifications)
{
	struct stand_in *stand_in = current = g_new0(struct stand_in, 1);
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	stand_in->self = getpid();
	stand_in->program = program;
	stand_in->owner = pthread_self();
	stand_in->notifications = notifications;
	stand_in->reaps_orphans = stand_in->self == 1 || is_subreaper;
	for (int end = 0; end < 2; end++)
		stand_in->arrivals[end] = stand_in->news[end] = -1;
	take_over_signals(stand_in);

	bool ready = witness_init(&stand_in->forwarding.witness, program, command, notifications) &&
	             !pipe2(stand_in->arrivals, O_CLOEXEC | O_NONBLOCK) &&
	             !pipe2(stand_in->news, O_CLOEXEC | O_NONBLOCK);
	/* Once the witness has answered, it has closed its copies of the program's descriptors. */
	if (ready)
		signal_forwarding_step(&stand_in->forwarding);
	int code = ready ? start_thread(stand_in) : errno;
	if (code) {
		release(stand_in);
		errno = code;
		return NULL;
	}
	unblock_in_owner();
	return stand_in;
}

void stand_in_destroy(struct stand_in *stand_in)
{
	stand_in->leaving = true;
	pthread_kill(stand_in->thread, SIGNAL_NUDGE);
	pthread_join(stand_in->thread, NULL);
	release(stand_in);
}

int stand_in_fd(const struct stand_in *stand_in)
{
	return stand_in->news[0];
}

/* ncurses redraws after a change of size, and gives the terminal back before it stops us. */
static void call_screen_handler(const struct stand_in *stand_in, int number)
{
	if (had_handler(stand_in, number))
		stand_in->old_actions[number].sa_handler(number);
}

bool stand_in_check(struct stand_in *stand_in, bool *interrupted)
{
	char news[64];

	(void)!read(stand_in->news[0], news, sizeof(news));
	stand_in->owner_seen_at = monotonic_ns();
	witness_follow(&stand_in->forwarding.witness);
	if (atomic_exchange(&stand_in->resized, false))
		call_screen_handler(stand_in, SIGWINCH);
	if (atomic_exchange(&stand_in->must_suspend, false))
		call_screen_handler(stand_in, SIGTSTP);

	/* Read first, so that the signal which ended the program never seems to come after. */
	bool ended = stand_in->ended;
	if (atomic_exchange(&stand_in->interrupted, false) && interrupted)
		*interrupted = true;
	return ended;
}

int stand_in_mirror(int wait_status)
{
	if (!WIFSIGNALED(wait_status))
		return WEXITSTATUS(wait_status);

	/* No limit keeps a dump from a collector's pipe, and treadle's would hide the program's. */
	prctl(PR_SET_DUMPABLE, 0);
	/* A shell stops a loop only when Ctrl-C killed its child, not for status 130. */
	send_to_self(WTERMSIG(wait_status));
	return 128 + WTERMSIG(wait_status);
}
