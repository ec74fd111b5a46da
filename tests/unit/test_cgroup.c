/* A machine has its CPU controller in one cgroup version only, so both are laid out as files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>

#include "base/units.h"
#include "linux/cgroup.h"

static char *home;

static void put(const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(home, name, NULL);
	g_autofree char *folder = g_path_get_dirname(path);

	g_mkdir_with_parents(folder, 0700);
	assert_true(g_file_set_contents_full(path, text, -1, 0, 0600, NULL));
}

static struct cgroups *mounted(const char *root, const char *type, const char *membership)
{
	g_autofree char *mounts =
		g_strdup_printf("30 1 0:9 / %s/other rw - cgroup cgroup rw,cpuset\n"
	                        "31 1 0:8 %s %s/my\\040groups rw shared:4 - %s\n",
	                        home, root, home, type);

	put("self/mountinfo", mounts);
	put("7/cgroup", membership);
	return cgroups_create(home);
}

static void release(struct cgroups *cgroups, struct cgroup *cgroup)
{
	cgroup_put(cgroups, cgroup);
	cgroups_destroy(cgroups);
}

static void an_ancestor_limits_a_v2_group(void **state)
{
	put("my groups/pod/cpu.max", "50000 100000\n");
	put("my groups/pod/cpu.stat", "nr_throttled 3\nthrottled_usec 1000\n");
	put("my groups/pod/app/cpu.max", "max 100000\n");
	put("my groups/pod/app/cpu.stat", "throttled_usec 0\n");
	put("my groups/pod/app/cpu.stat.local", "throttled_usec 10\n");
	struct cgroups *cgroups = mounted("/", "cgroup2 cgroup2 rw", "0::/pod/app\n");
	struct cgroup *cgroup = cgroup_get(cgroups, 7);

	assert_float_equal(cgroup_quota(cgroup, 1), 0.5, 0);
	assert_int_equal(cgroup_throttled(cgroup, 1), 0);
	put("my groups/pod/cpu.stat", "nr_throttled 4\nthrottled_usec 41000\n");
	put("my groups/pod/app/cpu.stat.local", "throttled_usec 30010\n");
	assert_int_equal(cgroup_throttled(cgroup, 20 * NS_PER_MS), 40 * NS_PER_MS);

	put("my groups/pod/cpu.max", "10000 50000\n");
	assert_float_equal(cgroup_quota(cgroup, 2 * NS_PER_S), 0.2, 1e-6);
	assert_int_equal(cgroup_throttled(cgroup, 3 * NS_PER_S), 40 * NS_PER_MS);

	put("8/cgroup", "0::/pod/sidecar\n");
	struct cgroup *sibling = cgroup_get(cgroups, 8);
	assert_int_equal(cgroup_claim_throttled(cgroup, 3 * NS_PER_S), 40 * NS_PER_MS);
	assert_int_equal(cgroup_claim_throttled(sibling, 3 * NS_PER_S), 0);
	assert_int_equal(cgroup_throttled(sibling, 3 * NS_PER_S), 40 * NS_PER_MS);
	cgroup_put(cgroups, sibling);
	release(cgroups, cgroup);
}

static void a_container_sees_its_v1_group_at_the_mount_point(void **state)
{
	put("my groups/cpu.cfs_quota_us", "150000\n");
	put("my groups/cpu.cfs_period_us", "100000\n");
	put("my groups/cpu.stat", "nr_throttled 1\nthrottled_time 5\n");
	struct cgroups *cgroups = mounted("/docker/abc", "cgroup cgroup rw,cpu,cpuacct",
	                                  "5:cpuset:/x\n3:cpu,cpuacct:/docker/abc\n0::/y\n");
	struct cgroup *cgroup = cgroup_get(cgroups, 7);

	assert_float_equal(cgroup_quota(cgroup, 1), 1.5, 0);
	put("my groups/cpu.stat", "nr_throttled 2\nthrottled_time 705\n");
	assert_int_equal(cgroup_throttled(cgroup, 20 * NS_PER_MS), 700);

	put("8/cgroup", "3:cpu,cpuacct:/docker/abcdef\n");
	assert_null(cgroup_get(cgroups, 8));
	assert_null(cgroup_get(cgroups, 9));
	release(cgroups, cgroup);
}

static void a_hidden_ancestor_still_shows_as_throttling(void **state)
{
	put("my groups/cpu.max", "max 100000\n");
	put("my groups/cpu.stat.local", "throttled_usec 0\n");
	struct cgroups *cgroups = mounted("/", "cgroup2 cgroup2 rw", "0::/\n");
	struct cgroup *cgroup = cgroup_get(cgroups, 7);

	assert_float_equal(cgroup_quota(cgroup, 1), 0, 0);
	put("my groups/cpu.stat.local", "throttled_usec 9\n");
	assert_int_equal(cgroup_throttled(cgroup, 20 * NS_PER_MS), 9000);

	put("8/cgroup", "0::/../elsewhere\n");
	assert_null(cgroup_get(cgroups, 8));
	release(cgroups, cgroup);
}

static int make_home(void **state)
{
	home = g_dir_make_tmp("treadle-XXXXXX", NULL);
	return !home;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static int remove_home(void **state)
{
	int failed = nftw(home, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

	g_free(home);
	return failed;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_home, remove_home)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_ancestor_limits_a_v2_group),
		TEST(a_container_sees_its_v1_group_at_the_mount_point),
		TEST(a_hidden_ancestor_still_shows_as_throttling),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
