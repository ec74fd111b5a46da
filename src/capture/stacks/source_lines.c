#include "capture/stacks/source_lines.h"

#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "linux/file_view.h"

enum {
	FILE_BYTES_MAX = 16 << 20,
	LINE_CHARACTERS_MAX = 200,
	VIEWS_MAX = 256, /* each holds a descriptor */
};

struct source_lines {
	GHashTable *views; /* by pid */
};

struct source_lines *source_lines_create(void)
{
	struct source_lines *source_lines = g_new(struct source_lines, 1);
	source_lines->views =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_view_destroy);
	return source_lines;
}

void source_lines_destroy(struct source_lines *source_lines)
{
	g_hash_table_unref(source_lines->views);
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

char *source_lines_get(struct source_lines *source_lines, int pid, const char *file, uint32_t line)
{
	if (!line || !*file || *file == '<')
		return NULL;
	struct file_view *view = get_view(source_lines, pid);
	int fd = view ? file_view_open(view, file) : -1;
	struct stat status;
	if (fd < 0)
		return NULL;
	size_t size = fstat(fd, &status) ? 0 : MIN(status.st_size, FILE_BYTES_MAX);
	g_autofree char *text = g_malloc(size + 1);
	ssize_t got = read(fd, text, size);
	close(fd);
	text[MAX(got, 0)] = '\0';
	return pick_line(text, line);
}
