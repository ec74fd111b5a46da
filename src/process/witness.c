#include "process/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/procfs.h"

/* A question is this, or else the pid of a stopped program to look after. */
enum {
	ASK_FOR_SIGNALS = 0
};

/* One with no number ends an answer. */
struct report {
	int number, sender;
};

enum {
	LOOK_EVERY_MS = 50,
	ANSWER_WITHIN_MS = 1000,
};

static size_t command_line_size(void)
{
	int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	char text[4096];
	size_t size = 0;

	for (ssize_t got; fd >= 0 && (got = read(fd, text, sizeof(text))) > 0;)
		size += got;
	return size;
}

/* `pkill -f` must find the witness by the program's words, and never by treadle's. */
static void take_title(char **command)
{
	char *at = program_invocation_name, *end = at + command_line_size();

	prctl(PR_SET_NAME, "signal-witness");
	memset(at, 0, end - at);
	at += g_strlcpy(at, "witness:", end - at) + 1;
	for (; *command && at < end; command++)
		at += g_strlcpy(at, *command, end - at) + 1;
}

static void send_report(struct report report)
{
	if (write(STDOUT_FILENO, &report, sizeof(report)) < 0)
		_exit(0);
}

static G_GNUC_NORETURN void be_witness(int questions, int reports, char **command)
{
	int parent = getppid(), stopped_program = 0;
	sigset_t all;

	take_title(command);
	dup2(questions, STDIN_FILENO);
	dup2(reports, STDOUT_FILENO);
	closefrom(STDERR_FILENO);
	sigfillset(&all);
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN, 0 },
		                { signalfd(-1, &all, SFD_NONBLOCK), POLLIN, 0 } };
	for (;;) {
		struct signalfd_siginfo info;
		struct task_stat stat;

		poll(fds, G_N_ELEMENTS(fds), stopped_program ? LOOK_EVERY_MS : -1);
		bool asked = fds[0].revents;
		if (asked && read(STDIN_FILENO, &stopped_program, sizeof(int)) != sizeof(int))
			_exit(0);
		while (read(fds[1].fd, &info, sizeof(info)) == sizeof(info))
			if ((int)info.ssi_pid != parent)
				send_report((struct report){ info.ssi_signo, info.ssi_pid });
		if (asked && stopped_program == ASK_FOR_SIGNALS)
			send_report((struct report){ 0 });
		if (stopped_program && procfs_stat(stopped_program, stopped_program, &stat) &&
		    stat.state != 'T' && procfs_stat(parent, parent, &stat) && stat.state == 'T')
			kill(parent, SIGCONT);
	}
}

bool witness_init(struct witness *witness, char **command)
{
	int questions[2], reports[2];

	*witness = (struct witness){ .questions = -1, .reports = -1 };
	if (pipe2(questions, O_CLOEXEC) || pipe2(reports, O_CLOEXEC) || (witness->pid = fork()) < 0)
		return false;
	if (!witness->pid)
		be_witness(questions[0], reports[1], command);
	close(questions[0]);
	close(reports[1]);
	witness->questions = questions[1];
	witness->reports = reports[0];
	return true;
}

void witness_deinit(struct witness *witness)
{
	if (witness->reports < 0)
		return;
	kill(witness->pid, SIGKILL);
	waitpid(witness->pid, NULL, 0);
	close(witness->questions);
	close(witness->reports);
	witness->questions = witness->reports = -1;
}

static bool put_question(const struct witness *witness, int question)
{
	return write(witness->questions, &question, sizeof(question)) == sizeof(question);
}

void witness_ask(struct witness *witness, witness_listener *listener, void *context)
{
	struct pollfd reports = { witness->reports, POLLIN, 0 };
	siginfo_t change = { 0 };
	struct report report;

	if (witness->reports < 0)
		return;
	/* The whole group was stopped, and treadle alone continued. */
	if (!waitid(P_PID, witness->pid, &change, WSTOPPED | WNOHANG) && change.si_pid)
		kill(witness->pid, SIGCONT);
	put_question(witness, ASK_FOR_SIGNALS);
	while (TEMP_FAILURE_RETRY(poll(&reports, 1, ANSWER_WITHIN_MS)) == 1) {
		if (read(witness->reports, &report, sizeof(report)) != sizeof(report)) {
			witness_deinit(witness);
			return;
		}
		if (!report.number)
			return;
		listener(context, report.number, report.sender);
	}
}

bool witness_is_beside(const struct witness *witness, int program)
{
	return (getpgid(program) == getpgrp()) == (getpgid(witness->pid) == getpgrp());
}

void witness_follow(const struct witness *witness, int program)
{
	if (!witness_is_beside(witness, program))
		setpgid(witness->pid, getpgid(program) == getpgrp() ? getpgrp() : witness->pid);
}

void witness_wake_us_with(const struct witness *witness, int program)
{
	put_question(witness, program);
}
