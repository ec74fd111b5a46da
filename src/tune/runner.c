#include "tune/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "process/launch.h"

enum {
	LINE_SIZE_MAX = 16 << 20,
	LAST_WORDS_SIZE = 600,
	PIPE_READS_MAX = 64
};
/* For a program that was asked to end, before it is killed. */
static const uint64_t GRACE = 2 * NS_PER_S;
static const uint64_t OBSERVING_PERIOD_MAX = 200 * NS_PER_MS;

struct streams {
	int theirs[3], output, errors;
	off_t input_offset; /* -1 when standard input is not a file */
	GString *line, *last_words;
	char *json_line;
};

static bool open_pipe(int *ours, int *theirs)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return false;
	*ours = ends[0];
	*theirs = ends[1];
	return !fcntl(*ours, F_SETFL, O_NONBLOCK);
}

static bool streams_init(struct streams *streams, bool wants_json)
{
	struct stat input;
	bool is_file = !fstat(STDIN_FILENO, &input) && S_ISREG(input.st_mode);

	*streams = (struct streams){
		.theirs = { is_file ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
		                    : open("/dev/null", O_RDONLY | O_CLOEXEC),
		            wants_json ? -1 : open("/dev/null", O_WRONLY | O_CLOEXEC), -1 },
		.output = -1,
		.errors = -1,
		.input_offset = is_file ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1,
		.line = g_string_new(NULL),
		.last_words = g_string_new(NULL),
	};
	return (!wants_json || open_pipe(&streams->output, &streams->theirs[STDOUT_FILENO])) &&
	       open_pipe(&streams->errors, &streams->theirs[STDERR_FILENO]);
}

/* The program's ends stay open here until now, so that poll() never sees the end of a pipe. */
static void streams_deinit(struct streams *streams)
{
	const int fds[] = { streams->theirs[0], streams->theirs[1], streams->theirs[2],
		            streams->output, streams->errors };
	for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	if (streams->input_offset >= 0)
		lseek(STDIN_FILENO, streams->input_offset, SEEK_SET);
	g_string_free(streams->line, true);
	g_string_free(streams->last_words, true);
}

static void enter_run(void *context)
{
	const struct streams *streams = context;
	setpgid(0, 0);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		dup2(streams->theirs[fd], fd);
}

/* A broken last line is kept, or an earlier line's figure would pass for the result. */
static void end_line(struct streams *streams)
{
	static const char mark[] = "\xef\xbb\xbf";
	const char *text = streams->line->str;

	if (g_str_has_prefix(text, mark))
		text += strlen(mark);
	text += strspn(text, " \t");
	if (*text == '{' && text[1 + strspn(text + 1, " \t")] == '"') {
		g_free(streams->json_line);
		streams->json_line = g_strdup(text);
	}
	g_string_truncate(streams->line, 0);
}

static void drain(struct streams *streams)
{
	char buffer[1 << 16];
	ssize_t size;

	for (int reads = 0; reads < PIPE_READS_MAX && streams->output >= 0 &&
	                    (size = read(streams->output, buffer, sizeof(buffer))) > 0;
	     reads++) {
		for (ssize_t i = 0; i < size; i++) {
			if (buffer[i] == '\n' || buffer[i] == '\r')
				end_line(streams);
			else if (streams->line->len < LINE_SIZE_MAX)
				g_string_append_c(streams->line, buffer[i]);
		}
	}
	for (int reads = 0;
	     reads < PIPE_READS_MAX && (size = read(streams->errors, buffer, sizeof(buffer))) > 0;
	     reads++) {
		GString *words = g_string_append_len(streams->last_words, buffer, size);
		if (words->len > LAST_WORDS_SIZE)
			g_string_erase(words, 0, words->len - LAST_WORDS_SIZE);
	}
}

/* True when the program ended before `deadline` and before any signal that asks to stop. */
static bool await_end(struct launch *launch, struct streams *streams, uint64_t deadline,
                      bool *interrupted)
{
	while (!launch_check(launch, interrupted)) {
		uint64_t now = monotonic_ns();
		if (now >= deadline || (interrupted && *interrupted))
			return false;
		struct pollfd fds[] = { { launch_fd(launch), POLLIN, 0 },
			                { streams->output, POLLIN, 0 },
			                { streams->errors, POLLIN, 0 } };
		poll(fds, G_N_ELEMENTS(fds), MIN((deadline - now) / NS_PER_MS + 1, INT_MAX));
		drain(streams);
	}
	return true;
}

static bool await_end_observing(struct launch *launch, struct streams *streams,
                                const struct run_request *request, uint64_t start,
                                bool *interrupted)
{
	uint64_t deadline = start + request->limit_ns;

	for (uint64_t now;
	     request->observe && (now = monotonic_ns()) < deadline && !*interrupted;) {
		uint64_t period = MIN((now - start) / 16, OBSERVING_PERIOD_MAX);
		if (await_end(launch, streams, MIN(now + period + NS_PER_MS, deadline),
		              interrupted))
			return true;
		request->observe(launch->pid, request->context);
	}
	return await_end(launch, streams, deadline, interrupted);
}

static uint64_t reaped_cpu_ns(void)
{
	struct rusage usage;

	getrusage(RUSAGE_CHILDREN, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_S +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NS_PER_US;
}

static bool supervise(struct launch *launch, struct streams *streams,
                      const struct run_request *request, struct run_result *result, GError **error)
{
	uint64_t cpu_before = reaped_cpu_ns();

	/* Orphans come to treadle, so that their CPU time is counted. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	launch->before_exec = enter_run;
	launch->context = streams;
	launch->keeps_descriptors = true;
	if (!launch_spawn(launch, error))
		return false;
	uint64_t start = monotonic_ns();
	if (!launch_release(launch, error))
		return false;

	bool ended = await_end_observing(launch, streams, request, start, &result->interrupted);
	result->ns = monotonic_ns() - start;
	result->timed_out = !ended && !result->interrupted;
	if (!ended) {
		killpg(launch->pid, SIGTERM);
		await_end(launch, streams, monotonic_ns() + GRACE, NULL);
	}
	/* What it left behind would slow the next run. The id is ours until it is reaped. */
	int group = launch->pid;
	bool all_killed = !killpg(group, SIGKILL);
	result->wait_status = launch_reap(launch);
	/* One that has become another user's may never end. */
	for (uint64_t end = monotonic_ns() + GRACE; all_killed && monotonic_ns() < end;) {
		int reaped = waitpid(-group, NULL, WNOHANG);
		if (reaped < 0)
			break;
		if (!reaped)
			g_usleep(NS_PER_MS / NS_PER_US);
	}
	/* Those that left the group and have ended since. */
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
	result->cpu_ns = reaped_cpu_ns() - cpu_before;

	drain(streams);
	end_line(streams);
	result->last_words = g_strstrip(g_strdup(streams->last_words->str));
	return true;
}

bool runner_run(const struct run_request *request, struct run_result *result, GError **error)
{
	struct launch launch;
	*result = (struct run_result){ 0 };
	if (!launch_init(&launch, request->argv, error))
		return false;

	/* A launch keeps signals blocked when it is over, and the next run would inherit that. */
	sigset_t mask;
	sigprocmask(SIG_BLOCK, NULL, &mask);

	struct streams streams;
	bool ran = streams_init(&streams, request->wants_json)
	                   ? supervise(&launch, &streams, request, result, error)
	                   : error_set(error,
	                               "cannot make a pipe: %s\n"
	                               "Raise the limit on open files (ulimit -n).",
	                               g_strerror(errno));
	result->json_line = streams.json_line;
	streams_deinit(&streams);
	launch_deinit(&launch);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return ran;
}

void run_result_deinit(struct run_result *result)
{
	g_clear_pointer(&result->json_line, g_free);
	g_clear_pointer(&result->last_words, g_free);
}
