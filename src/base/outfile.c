#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

enum {
	LINKS_MAX = 40
};

/* The regular file that is being written, until it is kept or discarded. */
static struct {
	FILE *file;
	int writer; /* a child has the signal handlers too, until its exec */
	char *volatile name;
	char *replaces; /* NULL when `name` is its final one */
} unfinished;

bool outfile_error(const char *path, int code, GError **error)
{
	const char *remedy = "Name a file in a folder that exists and that you can write to.";

	if (code == EEXIST)
		remedy = "Add --force to replace it, or name another file with -o.";
	else if (code == ENOSPC || code == EDQUOT || code == EFBIG)
		remedy = "Free some space, or name a file on another disk with -o.";
	return error_set(error, "cannot write %s: %s\n%s", path, g_strerror(code), remedy);
}

static void delete_and_die(int number)
{
	if (unfinished.name && unfinished.writer == getpid())
		unlink(unfinished.name);
	raise(number);
}

/* The write then fails, and is reported. Unlike SIG_IGN, this does not pass to a program. */
static void do_nothing(int number)
{
}

static void clean_up_at_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGXFSZ };

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
		struct sigaction old, action = { .sa_handler = do_nothing };
		if (numbers[i] != SIGXFSZ)
			action = (struct sigaction){ .sa_handler = delete_and_die,
				                     .sa_flags = SA_RESETHAND };
		if (!sigaction(numbers[i], NULL, &old) && old.sa_handler == SIG_DFL)
			sigaction(numbers[i], &action, NULL);
	}
}

/* Where a chain of links ends, which need not exist. `*fd` is set if that is in /proc/self/fd. */
static char *follow_links(const char *path, int *fd)
{
	g_autofree char *descriptors = realpath("/proc/self/fd", NULL);
	char *end = g_strdup(path);

	for (int hops = 0; hops < LINKS_MAX; hops++) {
		g_autofree char *next = g_file_read_link(end, NULL);
		g_autofree char *folder = g_path_get_dirname(end), *real = realpath(folder, NULL);
		g_autofree char *name = g_path_get_basename(end);
		if (next && real && !g_strcmp0(real, descriptors))
			*fd = atoi(name);
		if (!next || *fd >= 0)
			break;
		g_free(end);
		end = g_path_is_absolute(next) ? g_strdup(next)
		                               : g_build_filename(folder, next, NULL);
	}
	return end;
}

/* A new file, and not the old one emptied: its mode and its readers must not carry over. */
static int create(const char *path, const char *replaced)
{
	g_autofree char *folder = replaced ? g_path_get_dirname(replaced) : NULL;
	g_autofree char *name =
		replaced ? g_build_filename(folder, ".treadle-XXXXXX", NULL) : g_strdup(path);

	clean_up_at_signals();
	int fd = replaced ? mkostemp(name, O_CLOEXEC)
	                  : open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0) {
		unfinished.writer = getpid();
		unfinished.replaces = g_strdup(replaced);
		unfinished.name = g_steal_pointer(&name);
	}
	return fd;
}

static int open_descriptor(const char *path, bool force)
{
	int fd = strcmp(path, "-") ? -1 : STDOUT_FILENO;
	g_autofree char *end = follow_links(path, &fd);
	struct stat old;

	if (fd >= 0)
		return fcntl(fd, F_DUPFD_CLOEXEC, 3);
	/* Through the links, as the kernel refuses one that a stranger planted in /tmp. */
	bool exists = !stat(path, &old);
	if (!exists && errno != ENOENT)
		return -1;
	if (exists && !S_ISREG(old.st_mode) && (force || !S_ISBLK(old.st_mode)))
		return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	return create(force ? end : path, force && exists ? end : NULL);
}

FILE *outfile_open(const char *path, bool force, GError **error)
{
	int fd = open_descriptor(path, force);

	unfinished.file = fd < 0 ? NULL : fdopen(fd, "w");
	if (!unfinished.file)
		outfile_error(path, errno, error);
	return unfinished.file;
}

static void forget_unfinished(void)
{
	char *name = unfinished.name;

	unfinished.name = NULL;
	unfinished.file = NULL;
	g_free(name);
	g_clear_pointer(&unfinished.replaces, g_free);
}

void outfile_discard(void)
{
	if (unfinished.name)
		unlink(unfinished.name);
	forget_unfinished();
}

bool outfile_keep(const char *path, GError **error)
{
	if (unfinished.replaces && rename(unfinished.name, unfinished.replaces)) {
		outfile_error(path, errno, error);
		outfile_discard();
		return false;
	}
	forget_unfinished();
	return true;
}

bool outfile_close(FILE *file, const char *path, GError **error)
{
	bool is_unfinished = file == unfinished.file, failed = ferror(file);

	if (!fclose(file) && !failed)
		return !is_unfinished || outfile_keep(path, error);
	outfile_error(path, errno, error);
	if (is_unfinished)
		outfile_discard();
	return false;
}
