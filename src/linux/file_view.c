#include "linux/file_view.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/fatal_calls.h"
#include "linux/procfs.h"

enum {
	RIGHTS_MAX = 8,
	LINKS_MAX = 40,
	DEPTH_MAX = 64,
	NOBODY = 65534,
};

struct rights {
	uid_t user;
	gid_t group;
	GArray *groups;
	uint64_t capabilities;
};

struct file_view {
	int pid, root;
	char *folder; /* the first that was seen: a relative name dates from the program's start */
	GArray *rights; /* each set that was seen */
};

/* `lent`: it acts for another user than the one who started it. */
static bool rights_read(int id, struct rights *rights, bool *lent)
{
	g_autofree char *status = procfs_file(id, "status", NULL);
	const char *user = procfs_status_value(status, "Uid");
	const char *group = procfs_status_value(status, "Gid");
	const char *effective = procfs_status_value(status, "CapEff");
	char *at = procfs_status_value(status, "Groups");
	uid_t starter;
	if (!user || !group || !at || !effective ||
	    sscanf(user, "%u %*u %*u %u", &starter, &rights->user) != 2 ||
	    sscanf(group, "%*u %*u %*u %u", &rights->group) != 1)
		return false;

	*lent = starter && starter != rights->user;
	rights->groups = g_array_new(false, false, sizeof(gid_t));
	while (g_ascii_isdigit(*(at += strspn(at, " \t")))) {
		gid_t each = g_ascii_strtoull(at, &at, 10);
		g_array_append_val(rights->groups, each);
	}
	/* Capabilities held in another user namespace are worth nothing in this one. */
	g_autofree char *theirs = procfs_link(id, "ns/user");
	g_autofree char *ours = procfs_link(getpid(), "ns/user");
	rights->capabilities = g_strcmp0(theirs, ours) ? 0 : g_ascii_strtoull(effective, NULL, 16);
	return true;
}

static void rights_clear(void *rights)
{
	g_array_unref(((struct rights *)rights)->groups);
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

static bool same_rights(const struct rights *a, const struct rights *b)
{
	return a->user == b->user && a->group == b->group && same_groups(a, b) &&
	       a->capabilities == b->capabilities;
}

static bool may_switch_rights(void)
{
	return !seccomp_kills(SYS_capset) && !seccomp_kills(SYS_setgroups) &&
	       !seccomp_kills(SYS_setfsuid) && !seccomp_kills(SYS_setfsgid);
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

/* Takes over the rights. */
static void require(struct file_view *view, struct rights *rights)
{
	bool known = view->rights->len == RIGHTS_MAX;
	for (guint i = 0; i < view->rights->len; i++) {
		const struct rights *each = &g_array_index(view->rights, struct rights, i);
		known |= same_rights(each, rights);
	}
	if (known)
		rights_clear(rights);
	else
		g_array_append_vals(view->rights, rights, 1);
}

void file_view_refresh(struct file_view *view)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root", view->pid);
	/* A zombie has no root, but still shows the rights that it ended with. */
	int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct rights rights;
	bool lent = false;

	if (rights_read(view->pid, &rights, &lent))
		require(view, &rights);
	/* An exec raised its rights, and those from before may never have been seen. */
	if (lent || procfs_auxv(view->pid, AT_SECURE))
		require(view, &(struct rights){ NOBODY, NOBODY,
		                                g_array_new(false, false, sizeof(gid_t)), 0 });
	if (root >= 0 && view->root >= 0)
		close(view->root);
	if (root >= 0)
		view->root = root;
}

/* The kernel writes both links from our root. */
static char *folder_within_root(int pid)
{
	g_autofree char *root = procfs_link(pid, "root"), *folder = procfs_link(pid, "cwd");
	if (!root || !folder || !g_str_has_prefix(folder, root))
		return NULL;
	return g_strconcat("/", folder + strlen(root), NULL);
}

struct file_view *file_view_create(int pid)
{
	struct file_view *view = g_new(struct file_view, 1);
	*view = (struct file_view){ pid, -1, folder_within_root(pid),
		                    g_array_new(false, false, sizeof(struct rights)) };
	g_array_set_clear_func(view->rights, rights_clear);
	file_view_refresh(view);
	if (view->root < 0 || !view->rights->len)
		g_clear_pointer(&view, file_view_destroy);
	return view;
}

void file_view_destroy(struct file_view *view)
{
	if (view->root >= 0)
		close(view->root);
	g_free(view->folder);
	g_array_unref(view->rights);
	g_free(view);
}

/*
 * A bare handle on the file. The kernel would follow a link or ".." out of `root`, unless asked
 * through openat2, which older kernels and systemd's sandboxes lack.
 */
static int resolve(int root, const char *path)
{
	g_autoptr(GString) rest = g_string_new(path);
	int handles[DEPTH_MAX] = { root }, depth = 0, links = 0;

	while (rest->len && handles[depth] >= 0) {
		g_autofree char *name = g_strndup(rest->str, strcspn(rest->str, "/"));
		char target[PATH_MAX];

		g_string_erase(rest, 0, (gssize)MIN(strlen(name) + 1, rest->len));
		if (!strcmp(name, "..") && depth)
			close(handles[depth--]);
		if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
			continue;
		ssize_t length = readlinkat(handles[depth], name, target, sizeof(target));
		if (length > 0 && links++ < LINKS_MAX) {
			g_string_insert_len(g_string_prepend_c(rest, '/'), 0, target, length);
			while (*target == '/' && depth)
				close(handles[depth--]);
			continue;
		}
		int folder = handles[depth++];
		handles[depth] = depth + 1 < DEPTH_MAX
		                         ? openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
		                         : -1;
	}
	for (int i = 1; i < depth; i++)
		close(handles[i]);
	return depth ? handles[depth] : -1;
}

/* Opening a device or a pipe has effects of its own, so the type is checked on a bare handle. */
static int open_regular(int root, const char *path, struct stat *status)
{
	int handle = resolve(root, path), fd = -1;
	if (handle < 0)
		return -1;
	/* The files of /proc have size 0. */
	if (!fstat(handle, status) && S_ISREG(status->st_mode) && status->st_size > 0) {
		g_autofree char *again = g_strdup_printf("/proc/self/fd/%d", handle);
		fd = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	}
	close(handle);
	return fd;
}

static int open_as(const struct rights *rights, int root, const char *path, struct stat *status)
{
	struct rights own;
	bool lent;
	if (!rights_read(gettid(), &own, &lent))
		return -1;
	int fd = -1, dumpable = prctl(PR_GET_DUMPABLE);
	if (same_rights(&own, rights)) {
		fd = open_regular(root, path, status);
	} else if (may_switch_rights()) {
		if (rights_switch(&own, rights))
			fd = open_regular(root, path, status);
		rights_switch(rights, &own);
		/* The kernel clears this at any change of user. */
		prctl(PR_SET_DUMPABLE, dumpable);
	}
	rights_clear(&own);
	return fd;
}

int file_view_open(struct file_view *view, const char *path)
{
	file_view_refresh(view);
	if ((*path != '/' && !view->folder) || view->rights->len == RIGHTS_MAX)
		return -1;

	g_autofree char *whole = g_build_filename(*path == '/' ? "/" : view->folder, path, NULL);
	const struct rights *rights = (const struct rights *)view->rights->data;
	struct stat first, status;
	int fd = open_as(rights, view->root, whole, &first);
	for (guint i = 1; fd >= 0 && i < view->rights->len; i++) {
		close(fd);
		fd = open_as(&rights[i], view->root, whole, &status);
		if (fd >= 0 && (status.st_dev != first.st_dev || status.st_ino != first.st_ino)) {
			close(fd);
			return -1;
		}
	}
	return fd;
}
