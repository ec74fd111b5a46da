#include "topology/cpuset.h"

#include <sched.h>
#include <stdlib.h>

#include <treadle/treadle.h>

#include "base/error.h"
#include "linux/fatal_calls.h"

/* The most that Linux can be built for. */
enum {
	MASK_WORDS = 8192 / (8 * sizeof(long))
};

static bool read_number(const char **at, int *number)
{
	char *end;

	while (g_ascii_isspace(**at))
		++*at;
	if (!g_ascii_isdigit(**at))
		return false;
	guint64 value = g_ascii_strtoull(*at, &end, 10);
	*number = value;
	*at = end;
	return value <= TREADLE_ID_MAX;
}

static bool skip(const char **at, char sign)
{
	while (g_ascii_isspace(**at))
		++*at;
	return **at == sign && (!sign || ++*at);
}

GArray *cpu_list_parse(const char *text)
{
	g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(int));
	g_autoptr(CpuSet) listed = hwloc_bitmap_alloc();

	for (const char *at = text;;) {
		int first, last, stride = 1;
		if (!read_number(&at, &first))
			return NULL;
		last = first;
		if (skip(&at, '-') && (!read_number(&at, &last) ||
		                       (skip(&at, ':') && (!read_number(&at, &stride) || !stride))))
			return NULL;
		for (int i = 0, steps = ABS(last - first) / stride; i <= steps; i++) {
			int cpu = MIN(first, last) + (first <= last ? i : steps - i) * stride;
			if (!hwloc_bitmap_isset(listed, cpu))
				g_array_append_val(list, cpu);
			hwloc_bitmap_set(listed, cpu);
		}
		skip(&at, ',');
		if (skip(&at, '\0'))
			return g_steal_pointer(&list);
	}
}

CpuSet *cpuset_of_order(const GArray *order)
{
	CpuSet *set = hwloc_bitmap_alloc();

	for (guint i = 0; i < order->len; i++)
		hwloc_bitmap_set(set, g_array_index(order, int, i));
	return set;
}

CpuSet *cpuset_parse(const char *text, GError **error)
{
	g_autoptr(GArray) list = cpu_list_parse(text);

	if (list)
		return cpuset_of_order(list);
	g_set_error(error, TREADLE_ERROR, ERROR_USAGE,
	            "'%s' is not a list of CPUs\nWrite numbers and ranges up to %d, such as 0-3,8.",
	            text, TREADLE_ID_MAX);
	return NULL;
}

char *cpuset_text(const CpuSet *set)
{
	int length = hwloc_bitmap_list_snprintf(NULL, 0, set);
	char *text = g_malloc0(length + 1);

	hwloc_bitmap_list_snprintf(text, length + 1, set);
	return text;
}

int cpuset_only(const CpuSet *set)
{
	return hwloc_bitmap_weight(set) == 1 ? hwloc_bitmap_first(set) : -1;
}

CpuSet *cpuset_isolated(void)
{
	g_autofree char *list = NULL;

	g_file_get_contents("/sys/devices/system/cpu/isolated", &list, NULL, NULL);
	return cpuset_parse(list ?: "", NULL) ?: hwloc_bitmap_alloc();
}

CpuSet *affinity_get(int tid)
{
	unsigned long words[MASK_WORDS];

	if (sched_getaffinity(tid, sizeof(words), (cpu_set_t *)words))
		return NULL;
	unsigned count = MASK_WORDS;
	while (count > 1 && !words[count - 1])
		count--;
	CpuSet *set = hwloc_bitmap_alloc();
	hwloc_bitmap_from_ulongs(set, count, words);
	return set;
}

bool affinity_set(int tid, const CpuSet *set)
{
	unsigned long words[MASK_WORDS];

	hwloc_bitmap_to_ulongs(set, MASK_WORDS, words);
	return !UNLESS_FATAL(sched_setaffinity,
	                     sched_setaffinity(tid, sizeof(words), (cpu_set_t *)words));
}

CpuSet *affinity_try(const CpuSet *set)
{
	g_autoptr(CpuSet) before = affinity_get(0);

	if (!before || !affinity_set(0, set))
		return hwloc_bitmap_alloc();
	CpuSet *granted = affinity_get(0);
	affinity_set(0, before);
	return granted ?: hwloc_bitmap_alloc();
}
