#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

bool outfile_error(const char *path, int code, GError **error)
{
	const char *remedy = "Name a file in a folder that exists and that you can write to.";

	if (code == EEXIST)
		remedy = "Add --force to replace it, or name another file with -o.";
	else if (code == ENOSPC || code == EDQUOT || code == EFBIG)
		remedy = "Free some space, or name a file on another disk with -o.";
	return error_set(error, "cannot write %s: %s\n%s", path, g_strerror(code), remedy);
}

static int open_descriptor(const char *path, bool force)
{
	struct stat old;

	if (!strcmp(path, "-"))
		return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	if (!stat(path, &old) && !S_ISREG(old.st_mode) && !S_ISBLK(old.st_mode))
		return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	/* Unlinked, not truncated: the old file's mode, links and readers must not carry over. */
	if (force && unlink(path) && errno != ENOENT)
		return -1;
	return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

FILE *outfile_open(const char *path, bool force, GError **error)
{
	int fd = open_descriptor(path, force);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file)
		outfile_error(path, errno, error);
	return file;
}

bool outfile_close(FILE *file, const char *path, GError **error)
{
	bool failed = ferror(file);
	return (!fclose(file) && !failed) || outfile_error(path, errno, error);
}
