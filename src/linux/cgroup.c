#include "linux/cgroup.h"

#include "base/units.h"
#include "linux/procfs.h"

/* Limits can be changed while a program runs. */
#define LIMITS_LAST NS_PER_S
/* Long enough for one reading to serve all of a group's threads. */
#define READING_LASTS NS_PER_MS

struct mount {
	char *root, *point;
	bool v2;
};

struct cgroups {
	char *proc;
	GArray *mounts;     /* of mount */
	GHashTable *groups; /* by folder */
};

/* A file that counts throttled time. */
struct meter {
	char *path;
	uint64_t last;
};

struct cgroup {
	char *folder;
	size_t top; /* the length of the mount point in `folder` */
	bool v2, surveyed;
	int users;
	double quota;
	GArray *meters;
	uint64_t surveyed_at, read_at, throttled, claimed;
};

static void mount_clear(void *pointer)
{
	struct mount *mount = pointer;

	g_free(mount->root);
	g_free(mount->point);
}

static void meter_clear(void *meter)
{
	g_free(((struct meter *)meter)->path);
}

static bool lists_cpu(const char *list)
{
	g_auto(GStrv) names = g_strsplit(list, ",", 0);

	return g_strv_contains((const char *const *)names, "cpu");
}

static GStrv read_lines(const char *proc, const char *who, const char *name)
{
	g_autofree char *path = g_build_filename(proc, who, name, NULL);
	g_autofree char *text = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	return g_strsplit(text ?: "", "\n", 0);
}

struct cgroups *cgroups_create(const char *proc)
{
	struct cgroups *cgroups = g_new0(struct cgroups, 1);
	g_auto(GStrv) lines = read_lines(proc, "self", "mountinfo");

	cgroups->proc = g_strdup(proc);
	cgroups->groups = g_hash_table_new(g_str_hash, g_str_equal);
	cgroups->mounts = g_array_new(false, false, sizeof(struct mount));
	g_array_set_clear_func(cgroups->mounts, mount_clear);
	for (char **line = lines; *line; line++) {
		const char *type = strstr(*line, " - cgroup");
		if (!type)
			continue;

		g_auto(GStrv) fields = g_strsplit(*line, " ", 0);
		guint count = g_strv_length(fields);
		bool v2 = g_str_has_prefix(type, " - cgroup2 ");
		if (count >= 10 && (v2 || lists_cpu(fields[count - 1]))) {
			struct mount mount = { g_strcompress(fields[3]), g_strcompress(fields[4]),
				               v2 };

			g_array_append_val(cgroups->mounts, mount);
		}
	}
	return cgroups;
}

void cgroups_destroy(struct cgroups *cgroups)
{
	g_hash_table_unref(cgroups->groups);
	g_array_unref(cgroups->mounts);
	g_free(cgroups->proc);
	g_free(cgroups);
}

bool cgroups_are_mounted(const struct cgroups *cgroups)
{
	return cgroups->mounts->len;
}

static double read_quota(const char *folder, bool v2)
{
	char quota[64], period[64], *rest;

	if (!procfs_read(quota, sizeof(quota), "%s/%s", folder,
	                 v2 ? "cpu.max" : "cpu.cfs_quota_us"))
		return 0;
	/* No limit is "max" in v2 and -1 in v1. */
	long long allowed = strtoll(quota, &rest, 10);
	if (allowed <= 0 ||
	    (!v2 && !procfs_read(period, sizeof(period), "%s/cpu.cfs_period_us", folder)))
		return 0;
	long long every = strtoll(v2 ? rest : period, NULL, 10);
	return every > 0 ? (double)allowed / (double)every : 0;
}

/* Shortens the path to the nearest group that has a quota, if there is one. */
static void climb_to_quota(char *folder, size_t top, bool v2)
{
	g_autofree char *at = g_strdup(folder);

	for (; read_quota(at, v2) == 0; *strrchr(at, '/') = '\0')
		if (strlen(at) <= top)
			return;
	folder[strlen(at)] = '\0';
}

static struct cgroup *get_by_path(struct cgroups *cgroups, const char *path, bool v2)
{
	for (guint i = 0; i < cgroups->mounts->len; i++) {
		const struct mount *mount = &g_array_index(cgroups->mounts, struct mount, i);
		size_t skip = strcmp(mount->root, "/") ? strlen(mount->root) : 0;

		/* A path that starts with ".." lies outside this cgroup namespace. */
		if (mount->v2 != v2 || strncmp(path, mount->root, skip) != 0 ||
		    (path[skip] && path[skip] != '/') || g_str_has_prefix(path + skip, "/.."))
			continue;

		const char *below = strcmp(path + skip, "/") ? path + skip : "";
		g_autofree char *folder = g_strconcat(mount->point, below, NULL);
		climb_to_quota(folder, strlen(mount->point), v2);
		struct cgroup *cgroup = g_hash_table_lookup(cgroups->groups, folder);
		if (!cgroup) {
			cgroup = g_new0(struct cgroup, 1);
			cgroup->folder = g_steal_pointer(&folder);
			cgroup->top = strlen(mount->point);
			cgroup->v2 = v2;
			cgroup->meters = g_array_new(false, false, sizeof(struct meter));
			g_array_set_clear_func(cgroup->meters, meter_clear);
			g_hash_table_insert(cgroups->groups, cgroup->folder, cgroup);
		}
		cgroup->users++;
		return cgroup;
	}
	return NULL;
}

struct cgroup *cgroup_get(struct cgroups *cgroups, int pid)
{
	g_autofree char *who = g_strdup_printf("%d", pid);
	g_auto(GStrv) lines = read_lines(cgroups->proc, who, "cgroup");
	const char *unified = NULL;

	/* Where both versions are mounted, the controller belongs to v1 if v1 names it. */
	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

		if (g_str_has_prefix(*line, "0::"))
			unified = *line + 3;
		else if (g_strv_length(fields) == 3 && lists_cpu(fields[1]))
			return get_by_path(cgroups, fields[2], false);
	}
	return unified ? get_by_path(cgroups, unified, true) : NULL;
}

void cgroup_put(struct cgroups *cgroups, struct cgroup *cgroup)
{
	if (!cgroup || --cgroup->users)
		return;
	g_hash_table_remove(cgroups->groups, cgroup->folder);
	g_array_unref(cgroup->meters);
	g_free(cgroup->folder);
	g_free(cgroup);
}

static bool read_meter(const struct cgroup *cgroup, const char *path, uint64_t *ns)
{
	char text[1024];

	if (!procfs_read(text, sizeof(text), "%s", path) ||
	    !procfs_field(text, cgroup->v2 ? "throttled_usec" : "throttled_time", ns))
		return false;
	*ns *= cgroup->v2 ? NS_PER_US : 1;
	return true;
}

static void add_meter(struct cgroup *cgroup, const char *folder, const char *name)
{
	struct meter meter = { .path = g_build_filename(folder, name, NULL) };

	if (read_meter(cgroup, meter.path, &meter.last))
		g_array_append_val(cgroup->meters, meter);
	else
		g_free(meter.path);
}

static void survey(struct cgroup *cgroup)
{
	g_autofree char *folder = g_strdup(cgroup->folder);

	cgroup->quota = 0;
	g_array_set_size(cgroup->meters, 0);
	/* Since Linux 6.6 this also counts the limits of ancestors that a container cannot see. */
	add_meter(cgroup, folder, "cpu.stat.local");
	for (;;) {
		double quota = read_quota(folder, cgroup->v2);

		if (quota > 0) {
			cgroup->quota = cgroup->quota > 0 ? MIN(cgroup->quota, quota) : quota;
			add_meter(cgroup, folder, "cpu.stat");
		}
		if (strlen(folder) <= cgroup->top)
			break;
		*strrchr(folder, '/') = '\0';
	}
}

static void refresh(struct cgroup *cgroup, uint64_t now)
{
	if (cgroup->surveyed && now < cgroup->read_at + READING_LASTS)
		return;
	cgroup->read_at = now;

	/* Several levels can count the same stop, so the largest stands for them all. */
	uint64_t most = 0;
	for (guint i = 0; i < cgroup->meters->len; i++) {
		struct meter *meter = &g_array_index(cgroup->meters, struct meter, i);
		uint64_t ns;

		if (read_meter(cgroup, meter->path, &ns)) {
			most = MAX(most, ns - MIN(ns, meter->last));
			meter->last = ns;
		}
	}
	cgroup->throttled += most;

	if (!cgroup->surveyed || now >= cgroup->surveyed_at + LIMITS_LAST) {
		survey(cgroup);
		cgroup->surveyed = true;
		cgroup->surveyed_at = now;
	}
}

double cgroup_quota(struct cgroup *cgroup, uint64_t now)
{
	refresh(cgroup, now);
	return cgroup->quota;
}

uint64_t cgroup_throttled(struct cgroup *cgroup, uint64_t now)
{
	refresh(cgroup, now);
	return cgroup->throttled;
}

uint64_t cgroup_claim_throttled(struct cgroup *cgroup, uint64_t now)
{
	uint64_t fresh = cgroup_throttled(cgroup, now) - cgroup->claimed;

	cgroup->claimed += fresh;
	return fresh;
}
