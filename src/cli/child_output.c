#include "cli/child_output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

enum {
	TAIL_BYTES = 16 * 1024
};

bool child_output_init(struct child_output *log, GError **error)
{
	/* Not the temporary folder, which may be memory: a server's log can grow for days. */
	const char *folders[] = { ".", g_get_tmp_dir() };
	int writer = -1;

	for (size_t i = 0; i < G_N_ELEMENTS(folders) && writer < 0; i++) {
		g_free(log->path);
		log->path = g_build_filename(folders[i], "treadle-top-XXXXXX.log", NULL);
		writer = g_mkstemp_full(log->path, O_WRONLY | O_APPEND | O_CLOEXEC, 0600);
	}
	if (writer < 0) {
		g_clear_pointer(&log->path, g_free);
		return error_set(error,
		                 "cannot make a file for the program's output: %s\n"
		                 "Run treadle in a folder that you can write to.",
		                 g_strerror(errno));
	}
	log->reader = open(log->path, O_RDONLY | O_CLOEXEC);

	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		log->terminals[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, 3) : -1;
		if (log->terminals[fd] >= 0)
			dup2(fd == STDIN_FILENO ? nothing : writer, fd);
	}
	close(nothing);
	close(writer);
	return true;
}

static off_t file_size(const struct child_output *log)
{
	struct stat status;
	return fstat(log->reader, &status) ? -1 : status.st_size;
}

void child_output_deinit(struct child_output *log, bool ended)
{
	if (!log->path)
		return;
	child_output_follow(log);
	if (ended && !file_size(log))
		unlink(log->path);
	else
		cli_say("the program's output is kept in %s", log->path);
	close(log->reader);
	g_clear_pointer(&log->path, g_free);
}

static off_t tail_start(const struct child_output *log)
{
	return MAX(file_size(log) - TAIL_BYTES, 0);
}

char *child_output_tail(const struct child_output *log)
{
	char text[TAIL_BYTES];
	ssize_t size = pread(log->reader, text, sizeof(text), tail_start(log));
	return g_utf8_make_valid(text, MAX(size, 0));
}

void child_output_restore(struct child_output *log)
{
	if (!log->path)
		return;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (log->terminals[fd] >= 0) {
			dup2(log->terminals[fd], fd);
			close(log->terminals[fd]);
		}
	}
	if (lseek(log->reader, tail_start(log), SEEK_SET) > 0)
		cli_say("the program's earlier output is in %s", log->path);
	child_output_follow(log);
}

void child_output_follow(const struct child_output *log)
{
	char text[TAIL_BYTES];

	/* Only as far as it reaches now: a program can print faster than a terminal shows. */
	for (off_t left = file_size(log) - lseek(log->reader, 0, SEEK_CUR); left > 0;) {
		ssize_t size = read(log->reader, text, sizeof(text));
		if (size <= 0 || write(STDOUT_FILENO, text, size) < 0)
			break;
		left -= size;
	}
}
