#include "trace/archive.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"

#define PREFIX "stall-"

struct sealed_file {
	char *path;
	uint64_t bytes, written;
};

static uint64_t modified(const struct stat *status)
{
	return status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
}

static char *sealed_name(const char *stem, const struct stat *status)
{
	g_autofree char *identity =
		g_strdup_printf("%s %ju %jd %ju", stem, (uintmax_t)status->st_ino,
	                        (intmax_t)status->st_size, (uintmax_t)modified(status));
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
	return g_strdup_printf("%s-%.8s.treadle", stem, digest);
}

static bool is_ours(const char *name, const struct stat *status)
{
	if (!g_str_has_prefix(name, PREFIX) || !S_ISREG(status->st_mode) ||
	    status->st_uid != geteuid())
		return false;
	g_autofree char *stem = g_strndup(name, strrchr(name, '-') - name);
	g_autofree char *expected = sealed_name(stem, status);
	return !strcmp(name, expected);
}

static void sealed_file_clear(void *file)
{
	g_free(((struct sealed_file *)file)->path);
}

static int newest_first(const void *left, const void *right)
{
	const struct sealed_file *a = left, *b = right;
	return (a->written < b->written) - (a->written > b->written);
}

static bool make_room(const struct archive *archive, uint64_t bytes, GError **error)
{
	g_autoptr(GDir) folder = g_dir_open(archive->folder, 0, error);
	if (!folder)
		return false;

	g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(struct sealed_file));
	g_array_set_clear_func(files, sealed_file_clear);
	for (const char *name; (name = g_dir_read_name(folder));) {
		g_autofree char *path = g_build_filename(archive->folder, name, NULL);
		struct stat status;
		if (!lstat(path, &status) && is_ours(name, &status)) {
			struct sealed_file file = { g_steal_pointer(&path), status.st_size,
				                    modified(&status) };
			g_array_append_val(files, file);
		}
	}
	g_array_sort(files, newest_first);
	for (size_t i = 0; i < files->len; i++) {
		const struct sealed_file *file = &g_array_index(files, struct sealed_file, i);
		bytes += file->bytes;
		if (bytes > archive->max_bytes && unlink(file->path) && errno != ENOENT)
			return error_set(error, "cannot delete %s: %s", file->path,
			                 g_strerror(errno));
	}
	return true;
}

bool archive_prepare(const struct archive *archive, GError **error)
{
	if (g_mkdir_with_parents(archive->folder, 0700) || eaccess(archive->folder, W_OK | X_OK))
		return error_set(error,
		                 "cannot save traces in %s: %s\n"
		                 "Name a folder that you can write to with --dir.",
		                 archive->folder, g_strerror(errno));
	return true;
}

char *archive_save(const struct archive *archive, const struct clip *clip, GError **error)
{
	if (clip->bytes > archive->max_bytes) {
		(void)error_set(error,
		                "its %s bytes are more than the folder may hold\n"
		                "Raise --max-size or lower --keep.",
		                format_count(clip->bytes).text);
		return NULL;
	}
	if (!archive_prepare(archive, error) || !make_room(archive, clip->bytes, error))
		return NULL;

	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *stem = g_date_time_format(now, PREFIX "%Y%m%dT%H%M%SZ");
	g_autofree char *draft =
		g_strdup_printf("%s/.%s-%08x.part", archive->folder, stem, g_random_int());
	if (!clip_save(clip, draft, error))
		return NULL;

	struct stat status;
	if (!lstat(draft, &status)) {
		g_autofree char *name = sealed_name(stem, &status);
		g_autofree char *path = g_build_filename(archive->folder, name, NULL);
		if (!rename(draft, path))
			return g_steal_pointer(&path);
	}
	(void)error_set(error, "cannot rename %s: %s", draft, g_strerror(errno));
	unlink(draft);
	return NULL;
}
