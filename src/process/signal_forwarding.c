#include "process/signal_forwarding.h"

#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct relay {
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

struct relay *relay_create(void)
{
	static const int numbers[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,  SIGUSR2,
		                       SIGALRM, SIGCHLD, SIGPIPE, SIGXFSZ, SIGABRT,  SIGWINCH,
		                       SIGURG,  SIGIO,   SIGPWR,  SIGPROF, SIGVTALRM };
	struct relay *relay = g_new0(struct relay, 1);
	sigset_t taken;
	int line[2] = { -1, -1 };

	sigemptyset(&taken);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		sigaddset(&taken, numbers[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(&taken, number);
	sigprocmask(SIG_BLOCK, &taken, &relay->old_mask);
	/* An inherited SIG_IGN would discard the program's exit status. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &relay->old_child_action);

	relay->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	if (relay->signals < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) ||
	    (relay->witness = fork()) < 0) {
		g_free(relay);
		return NULL;
	}
	if (!relay->witness)
		be_witness(line[1]);
	close(line[1]);
	relay->line = line[0];
	return relay;
}

void relay_destroy(struct relay *relay)
{
	kill(relay->witness, SIGKILL);
	waitpid(relay->witness, NULL, 0);
	close(relay->line);
	close(relay->signals);
	g_free(relay);
}

void relay_restore(const struct relay *relay)
{
	sigaction(SIGCHLD, &relay->old_child_action, NULL);
	sigprocmask(SIG_SETMASK, &relay->old_mask, NULL);
}

int relay_fd(const struct relay *relay)
{
	return relay->signals;
}

static bool witnessed(const struct relay *relay, unsigned char number)
{
	bool pending = false;
	return send(relay->line, &number, 1, MSG_NOSIGNAL) == 1 &&
	       poll(&(struct pollfd){ relay->line, POLLIN, 0 }, 1, 1000) == 1 &&
	       read(relay->line, &pending, 1) == 1 && pending;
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

bool relay_pass(struct relay *relay, int pid)
{
	struct signalfd_siginfo info;
	bool stop = false;

	while (read(relay->signals, &info, sizeof(info)) == sizeof(info)) {
		int number = info.ssi_signo;
		/* These are about treadle's own children and writes. */
		if (number == SIGCHLD || number == SIGPIPE || number == SIGXFSZ)
			continue;
		if (number == SIGWINCH)
			share_resize();
		stop |= number == SIGINT || number == SIGTERM || number == SIGQUIT;
		bool reached_program = witnessed(relay, number) && getpgid(pid) == getpgrp();
		/* What a program sends to its parent is not meant for itself. */
		if (pid && !reached_program && (int)info.ssi_pid != pid)
			kill(pid, number);
	}
	return stop;
}
