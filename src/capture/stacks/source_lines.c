#include "capture/stacks/source_lines.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	FILE_BYTES_MAX = 16 << 20,
	LINE_CHARACTERS_MAX = 200,
	VIEWS_MAX = 256, /* each holds a descriptor */
};

struct rights {
	uid_t user;
	gid_t group;
	GArray *groups;
	uint64_t capabilities;
};

/* The files as one process sees them. */
struct view {
	int root;
	char *folder; /* the first that was seen: a relative name dates from the program's start */
	struct rights rights;
};

struct source_lines {
	GHashTable *views; /* by pid */
};

static void view_destroy(void *pointer)
{
	struct view *view = pointer;
	close(view->root);
	g_free(view->folder);
	g_array_unref(view->rights.groups);
	g_free(view);
}

struct source_lines *source_lines_create(void)
{
	struct source_lines *source_lines = g_new(struct source_lines, 1);
	source_lines->views = g_hash_table_new_full(NULL, NULL, NULL, view_destroy);
	return source_lines;
}

void source_lines_destroy(struct source_lines *source_lines)
{
	g_hash_table_unref(source_lines->views);
	g_free(source_lines);
}

static char *process_link(const char *process, const char *name)
{
	g_autofree char *path = g_build_filename(process, name, NULL);
	return g_file_read_link(path, NULL);
}

static bool rights_read(const char *process, struct rights *rights)
{
	g_autofree char *path = g_build_filename(process, "status", NULL), *status = NULL;
	if (!g_file_get_contents(path, &status, NULL, NULL))
		return false;
	const char *user = strstr(status, "\nUid:"), *group = strstr(status, "\nGid:");
	const char *groups = strstr(status, "\nGroups:"), *effective = strstr(status, "\nCapEff:");
	if (!user || !group || !groups || !effective ||
	    sscanf(user, "%*s %*u %*u %*u %u", &rights->user) != 1 ||
	    sscanf(group, "%*s %*u %*u %*u %u", &rights->group) != 1)
		return false;

	rights->groups = g_array_new(false, false, sizeof(gid_t));
	for (char *at = strchr(groups, ':') + 1; g_ascii_isdigit(*(at += strspn(at, " \t")));) {
		gid_t each = g_ascii_strtoull(at, &at, 10);
		g_array_append_val(rights->groups, each);
	}
	/* Capabilities held in another user namespace are worth nothing in this one. */
	g_autofree char *theirs = process_link(process, "ns/user");
	g_autofree char *ours = process_link("/proc/self", "ns/user");
	rights->capabilities = g_strcmp0(theirs, ours)
	                               ? 0
	                               : g_ascii_strtoull(strchr(effective, ':') + 1, NULL, 16);
	return true;
}

static bool set_capabilities(uint64_t effective)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2];
	if (syscall(SYS_capget, &header, sets))
		return false;
	sets[0].effective = sets[0].permitted & effective;
	sets[1].effective = sets[1].permitted & effective >> 32;
	return !syscall(SYS_capset, &header, sets);
}

static bool same_groups(const struct rights *a, const struct rights *b)
{
	return a->groups->len == b->groups->len &&
	       (!a->groups->len ||
	        !memcmp(a->groups->data, b->groups->data, a->groups->len * sizeof(gid_t)));
}

/* Changes this thread alone, which glibc's setgroups() would not. */
static bool rights_switch(const struct rights *from, const struct rights *to)
{
	if (!set_capabilities(UINT64_MAX))
		return false;
	/* An ordinary user cannot shed groups, and gains nothing on its own processes by them. */
	bool groups = same_groups(from, to) ||
	              !syscall(SYS_setgroups, (size_t)to->groups->len, to->groups->data) ||
	              (from->user == to->user && geteuid());
	setfsgid(to->group);
	setfsuid(to->user);
	return set_capabilities(to->capabilities) && groups && (gid_t)setfsgid(-1) == to->group &&
	       (uid_t)setfsuid(-1) == to->user;
}

/* The kernel writes both links from our root. */
static char *folder_within_root(const char *process)
{
	g_autofree char *root = process_link(process, "root"),
			*folder = process_link(process, "cwd");
	if (!root || !folder || !g_str_has_prefix(folder, root))
		return NULL;
	return g_strconcat("/", folder + strlen(root), NULL);
}

void source_lines_watch(struct source_lines *source_lines, int pid)
{
	g_autofree char *process = g_strdup_printf("/proc/%d", pid);
	g_autofree char *path = g_build_filename(process, "root", NULL);
	struct view *old = g_hash_table_lookup(source_lines->views, GINT_TO_POINTER(pid));
	struct view view = { .root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) };
	bool known = rights_read(process, &view.rights);
	if (known && view.root >= 0) {
		view.folder = old ? g_steal_pointer(&old->folder) : folder_within_root(process);
		if (!old && g_hash_table_size(source_lines->views) >=
		                    (guint)MIN(VIEWS_MAX, getdtablesize() / 8))
			g_hash_table_remove_all(source_lines->views);
		g_hash_table_insert(source_lines->views, GINT_TO_POINTER(pid),
		                    g_memdup2(&view, sizeof(view)));
		return;
	}
	if (view.root >= 0)
		close(view.root);
	/* A zombie has no root, but still shows the rights that it ended with. */
	if (known && old) {
		view.rights.capabilities &= old->rights.capabilities;
		struct rights before = old->rights;
		old->rights = view.rights;
		view.rights = before;
	}
	if (known)
		g_array_unref(view.rights.groups);
}

void source_lines_forget(struct source_lines *source_lines, int pid)
{
	g_hash_table_remove(source_lines->views, GINT_TO_POINTER(pid));
}

/* Opening a device or a pipe has effects of its own, so the type is checked on a bare handle. */
static int open_regular(int root, const char *path, size_t *size)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int handle = (int)syscall(SYS_openat2, root, path, &how, sizeof(how)), fd = -1;
	if (handle < 0)
		return -1;
	struct stat status;
	/* The files of /proc have size 0. */
	if (!fstat(handle, &status) && S_ISREG(status.st_mode) && status.st_size > 0) {
		g_autofree char *again = g_strdup_printf("/proc/self/fd/%d", handle);
		fd = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		*size = MIN(status.st_size, FILE_BYTES_MAX);
	}
	close(handle);
	return fd;
}

static int open_as(const struct view *view, const char *path, size_t *size)
{
	struct rights own;
	if (!rights_read("/proc/thread-self", &own))
		return -1;
	int fd = -1, dumpable = prctl(PR_GET_DUMPABLE);
	if (rights_switch(&own, &view->rights))
		fd = open_regular(view->root, path, size);
	rights_switch(&view->rights, &own);
	/* The kernel clears this at any change of user. */
	prctl(PR_SET_DUMPABLE, dumpable);
	g_array_unref(own.groups);
	return fd;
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
	/* A server's worker gives up its rights some time after it starts. */
	source_lines_watch(source_lines, pid);
	const struct view *view = g_hash_table_lookup(source_lines->views, GINT_TO_POINTER(pid));
	if (!view || (*file != '/' && !view->folder))
		return NULL;
	g_autofree char *path = g_build_filename(*file == '/' ? "/" : view->folder, file, NULL);
	size_t size = 0;
	int fd = open_as(view, path, &size);
	if (fd < 0)
		return NULL;
	g_autofree char *text = g_malloc(size + 1);
	ssize_t got = read(fd, text, size);
	close(fd);
	text[MAX(got, 0)] = '\0';
	return pick_line(text, line);
}

int source_open(int pid, const char *absolute_path)
{
	struct source_lines *source_lines = source_lines_create();
	source_lines_watch(source_lines, pid);
	const struct view *view = g_hash_table_lookup(source_lines->views, GINT_TO_POINTER(pid));
	size_t size;
	int fd = view ? open_as(view, absolute_path, &size) : -1;
	source_lines_destroy(source_lines);
	return fd;
}
