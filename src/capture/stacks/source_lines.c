#include "capture/stacks/source_lines.h"

#include <glib.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "linux/file_view.h"

enum {
	FILE_BYTES_MAX = 16 << 20,
	LINE_CHARACTERS_MAX = 200,
	VIEWS_MAX = 256, /* each holds a descriptor */
	FILES_KEPT = 32,
	KEPT_BYTES_MAX = 1 << 18,
};

#define KEPT_FOR NS_PER_S

struct source_lines {
	GHashTable *views; /* by pid */
	json_t *given;     /* lists of lines by file name, for code that is in no file */
	/* New frames come in bursts, and opening a file takes dozens of system calls. */
	struct kept_file {
		int pid;
		char *path, *text; /* the second is NULL for a file that cannot be read */
		uint64_t read_at;
	} kept[FILES_KEPT];
};

struct source_lines *source_lines_create(void)
{
	struct source_lines *source_lines = g_new0(struct source_lines, 1);
	source_lines->views =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_view_destroy);
	const char *given = g_getenv("TREADLE_SOURCES");
	source_lines->given = given ? json_load_file(given, 0, NULL) : NULL;
	return source_lines;
}

static void kept_file_clear(struct kept_file *file)
{
	g_free(file->path);
	g_free(file->text);
	*file = (struct kept_file){ 0 };
}

void source_lines_destroy(struct source_lines *source_lines)
{
	for (int i = 0; i < FILES_KEPT; i++)
		kept_file_clear(&source_lines->kept[i]);
	g_hash_table_unref(source_lines->views);
	json_decref(source_lines->given);
	g_free(source_lines);
}

static struct file_view *get_view(struct source_lines *source_lines, int pid)
{
	struct file_view *view = g_hash_table_lookup(source_lines->views, GINT_TO_POINTER(pid));
	if (view || !(view = file_view_create(pid)))
		return view;
	if (g_hash_table_size(source_lines->views) >= (guint)MIN(VIEWS_MAX, getdtablesize() / 8))
		g_hash_table_remove_all(source_lines->views);
	g_hash_table_insert(source_lines->views, GINT_TO_POINTER(pid), view);
	return view;
}

void source_lines_watch(struct source_lines *source_lines, int pid)
{
	/* It may have run another program, or be another process. */
	for (int i = 0; i < FILES_KEPT; i++)
		if (source_lines->kept[i].pid == pid)
			kept_file_clear(&source_lines->kept[i]);

	struct file_view *view = get_view(source_lines, pid);
	if (view)
		file_view_refresh(view);
}

void source_lines_forget(struct source_lines *source_lines, int pid)
{
	g_hash_table_remove(source_lines->views, GINT_TO_POINTER(pid));
}

static char *tidy(const char *text, size_t length)
{
	length = MIN(length, 16 * LINE_CHARACTERS_MAX);
	const char *invalid;
	/* The cut above may have split the last character. */
	bool utf8 = g_utf8_validate_len(text, length, &invalid) ||
	            invalid - text > 16 * LINE_CHARACTERS_MAX - 4;
	char *line =
		utf8 ? g_strndup(text, invalid - text)
		     : g_convert(text, (gssize)length, "UTF-8", "ISO-8859-1", NULL, NULL, NULL);
	if (line && g_utf8_strlen(g_strstrip(line), -1) > LINE_CHARACTERS_MAX)
		memcpy(g_utf8_offset_to_pointer(line, LINE_CHARACTERS_MAX - 3), "...", 4);
	return line;
}

/* Python ends a line at LF, CR LF or a lone CR. */
static char *pick_line(const char *text, uint32_t line)
{
	if (g_str_has_prefix(text, "\xef\xbb\xbf"))
		text += 3;
	while (--line) {
		text += strcspn(text, "\r\n");
		if (!*text)
			return NULL;
		text += text[0] == '\r' && text[1] == '\n' ? 2 : 1;
	}
	return tidy(text, strcspn(text, "\r\n"));
}

static char *read_file(struct source_lines *source_lines, int pid, const char *file, size_t *size)
{
	struct file_view *view = get_view(source_lines, pid);
	int fd = view ? file_view_open(view, file) : -1;
	struct stat status;
	if (fd < 0)
		return NULL;
	*size = fstat(fd, &status) ? 0 : MIN(status.st_size, FILE_BYTES_MAX);
	char *text = g_malloc(*size + 1);
	ssize_t got = read(fd, text, *size);
	close(fd);
	text[MAX(got, 0)] = '\0';
	return text;
}

char *source_lines_get(struct source_lines *source_lines, int pid, const char *file, uint32_t line)
{
	json_t *given = json_array_get(json_object_get(source_lines->given, file), line - 1);
	if (json_is_string(given))
		return pick_line(json_string_value(given), 1);
	if (!line || !*file || *file == '<')
		return NULL;
	struct kept_file *kept = &source_lines->kept[(g_str_hash(file) + pid) % FILES_KEPT];
	uint64_t now = monotonic_ns();
	size_t size = 0;
	if (kept->pid != pid || now - kept->read_at > KEPT_FOR || strcmp(kept->path, file) != 0) {
		kept_file_clear(kept);
		*kept = (struct kept_file){ pid, g_strdup(file),
			                    read_file(source_lines, pid, file, &size), now };
	}
	char *found = kept->text ? pick_line(kept->text, line) : NULL;
	if (size > KEPT_BYTES_MAX)
		kept_file_clear(kept);
	return found;
}
