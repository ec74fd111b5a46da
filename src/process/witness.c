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

enum question {
	ASK_FOR_SIGNALS,
	ASK_TO_WAKE_US,
	ASK_TO_NOTIFY,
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

static bool is_stopped(int pid)
{
	struct task_stat stat;

	return procfs_stat(pid, pid, &stat) && stat.state == 'T';
}

/* Its three descriptors are the questions, the reports and the socket for notifications. */
static G_GNUC_NORETURN void be_witness(int program, struct notifications notifications)
{
	int parent = getppid();
	enum question question = ASK_FOR_SIGNALS;
	sigset_t all;

	sigfillset(&all);
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN, 0 },
		                { signalfd(-1, &all, SFD_NONBLOCK), POLLIN, 0 } };
	notifications.socket = STDERR_FILENO;
	for (;;) {
		struct signalfd_siginfo info;

		poll(fds, G_N_ELEMENTS(fds), question == ASK_TO_WAKE_US ? LOOK_EVERY_MS : -1);
		bool asked = fds[0].revents;
		if (asked && read(STDIN_FILENO, &question, sizeof(question)) != sizeof(question))
			_exit(0);
		while (read(fds[1].fd, &info, sizeof(info)) == sizeof(info))
			if ((int)info.ssi_pid != parent)
				send_report((struct report){ info.ssi_signo, info.ssi_pid });
		if (asked && question == ASK_FOR_SIGNALS)
			send_report((struct report){ 0 });
		if (asked && question == ASK_TO_NOTIFY)
			notifications_pass_on(&notifications, program);
		if (question == ASK_TO_WAKE_US && !is_stopped(program) && is_stopped(parent))
			kill(parent, SIGCONT);
	}
}

bool witness_init(struct witness *witness, int program, char **command,
                  const struct notifications *notifications)
{
	int questions[2], reports[2];

	*witness = (struct witness){ .program = program, .questions = -1, .reports = -1 };
	if (pipe2(questions, O_CLOEXEC) || pipe2(reports, O_CLOEXEC) || (witness->pid = fork()) < 0)
		return false;
	if (!witness->pid) {
		take_title(command);
		dup2(questions[0], STDIN_FILENO);
		dup2(reports[1], STDOUT_FILENO);
		dup2(notifications->socket, STDERR_FILENO);
		closefrom(STDERR_FILENO + (notifications->socket >= 0));
		be_witness(program, *notifications);
	}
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

static bool put_question(const struct witness *witness, enum question question)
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
	witness->answers_due += put_question(witness, ASK_FOR_SIGNALS);
	while (TEMP_FAILURE_RETRY(poll(&reports, 1, ANSWER_WITHIN_MS)) == 1) {
		if (read(witness->reports, &report, sizeof(report)) != sizeof(report)) {
			witness_deinit(witness);
			return;
		}
		if (report.number)
			listener(context, report.number, report.sender);
		else if (!--witness->answers_due)
			return;
	}
}

static bool is_in_our_group(int pid)
{
	return getpgid(pid) == getpgrp();
}

bool witness_is_beside(const struct witness *witness)
{
	return is_in_our_group(witness->program) == is_in_our_group(witness->pid);
}

void witness_follow(const struct witness *witness)
{
	if (!witness_is_beside(witness))
		setpgid(witness->pid, is_in_our_group(witness->program) ? getpgrp() : witness->pid);
}

void witness_wake_us_with_program(const struct witness *witness)
{
	put_question(witness, ASK_TO_WAKE_US);
}

bool witness_notify(const struct witness *witness)
{
	return put_question(witness, ASK_TO_NOTIFY);
}
