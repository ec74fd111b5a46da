#include "process/signal_forwarding.h"

#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct signal_forwarding {
	int signals, line, witness;
	sigset_t old_mask;
	struct sigaction old_child_action;
};

/* Answers "is this signal pending for you?" until treadle ends. */
static G_GNUC_NORETURN void be_witness(int line)
{
	/* Under another name, `pkill treadle` does not look like a signal to the group. */
	prctl(PR_SET_NAME, "signal-witness");
	dup2(line, 0);
	closefrom(1);
	for (unsigned char number; read(0, &number, 1) == 1;) {
		sigset_t one;
		sigemptyset(&one);
		sigaddset(&one, number);
		bool pending = sigtimedwait(&one, NULL, &(struct timespec){ 0 }) == number;
		send(0, &pending, 1, MSG_NOSIGNAL);
	}
	_exit(0);
}

struct signal_forwarding *signal_forwarding_create(void)
{
	static const int numbers[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,  SIGUSR2,
		                       SIGALRM, SIGCHLD, SIGPIPE, SIGXFSZ, SIGABRT,  SIGWINCH,
		                       SIGURG,  SIGIO,   SIGPWR,  SIGPROF, SIGVTALRM };
	struct signal_forwarding *signal_forwarding = g_new0(struct signal_forwarding, 1);
	sigset_t taken;
	int line[2] = { -1, -1 };

	sigemptyset(&taken);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		sigaddset(&taken, numbers[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(&taken, number);
	sigprocmask(SIG_BLOCK, &taken, &signal_forwarding->old_mask);
	/* An inherited SIG_IGN would discard the program's exit status. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL },
	          &signal_forwarding->old_child_action);

	signal_forwarding->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signal_forwarding->signals < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) ||
	    (signal_forwarding->witness = fork()) < 0) {
		g_free(signal_forwarding);
		return NULL;
	}
	if (!signal_forwarding->witness)
		be_witness(line[1]);
	close(line[1]);
	signal_forwarding->line = line[0];
	return signal_forwarding;
}

void signal_forwarding_destroy(struct signal_forwarding *signal_forwarding)
{
	kill(signal_forwarding->witness, SIGKILL);
	waitpid(signal_forwarding->witness, NULL, 0);
	close(signal_forwarding->line);
	close(signal_forwarding->signals);
	g_free(signal_forwarding);
}

void signal_forwarding_restore(const struct signal_forwarding *signal_forwarding)
{
	sigaction(SIGCHLD, &signal_forwarding->old_child_action, NULL);
	sigprocmask(SIG_SETMASK, &signal_forwarding->old_mask, NULL);
}

int signal_forwarding_fd(const struct signal_forwarding *signal_forwarding)
{
	return signal_forwarding->signals;
}

static bool witnessed(const struct signal_forwarding *signal_forwarding, unsigned char number)
{
	bool pending = false;
	return send(signal_forwarding->line, &number, 1, MSG_NOSIGNAL) == 1 &&
	       poll(&(struct pollfd){ signal_forwarding->line, POLLIN, 0 }, 1, 1000) == 1 &&
	       read(signal_forwarding->line, &pending, 1) == 1 && pending;
}

/* The terminal screen has a handler of its own for a change of size. */
static void share_resize(void)
{
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, SIGWINCH);
	sigprocmask(SIG_UNBLOCK, &one, NULL);
	raise(SIGWINCH);
	sigprocmask(SIG_BLOCK, &one, NULL);
}

bool signal_forwarding_pass(struct signal_forwarding *signal_forwarding, int pid)
{
	struct signalfd_siginfo info;
	bool stop = false;

	while (read(signal_forwarding->signals, &info, sizeof(info)) == sizeof(info)) {
		int number = info.ssi_signo;
		/* These are about treadle's own children and writes. */
		if (number == SIGCHLD || number == SIGPIPE || number == SIGXFSZ)
			continue;
		if (number == SIGWINCH)
			share_resize();
		stop |= number == SIGINT || number == SIGTERM || number == SIGQUIT;
		bool reached_program =
			witnessed(signal_forwarding, number) && getpgid(pid) == getpgrp();
		/* What a program sends to its parent is not meant for itself. */
		if (pid && !reached_program && (int)info.ssi_pid != pid)
			kill(pid, number);
	}
	return stop;
}
