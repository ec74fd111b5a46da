#include "topology/cpu_names.h"

#include "base/error.h"
#include "topology/devices.h"
#include "topology/parts.h"

struct reader {
	const struct machine *machine;
	const CpuSet *all;
	CpuSet *cpus;  /* what the terms so far come to */
	GArray *order; /* every CPU that a term has named, repeats included */
	bool started;
};

static bool matches(const char *pattern, const char *text)
{
	return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

enum detail cpu_names_detail(const char *text)
{
	if (!text || !matches("[a-z]", text))
		return DETAIL_CORES;
	return matches("gpu|=", text) ? DETAIL_DEVICES : DETAIL_CACHES;
}

bool cpu_names_is_order(const char *text)
{
	return matches("^\\s*[0-9]|[:=]", text);
}

static bool not_understood(const char *term, GError **error)
{
	return error_set_code(
		error, ERROR_USAGE,
		"'%s' is not a list of CPUs\n"
		"Write numbers and ranges up to %d, such as 0-3,8, or names, such as\n"
		"node:1, l3:2, core:0-3, ~core:0, fast, slow, no-smt, os=eth0 or gpu:0.",
		term, TREADLE_ID_MAX);
}

/*
 * Adds the parts that "2", "2-5", "2-", "2:3" (three from 2 on), "odd", "even" or "all" picks. With
 * `clips`, a range may end past the last part.
 */
static bool pick_range(const char *range, const GPtrArray *parts, bool clips, GPtrArray *picked)
{
	guint64 first = 0, count = parts->len, step = 1;
	char *end;

	if (matches("^(odd|even)$", range)) {
		step = 2;
		first = !g_ascii_strcasecmp(range, "odd");
		count = (parts->len + 1 - first) / 2;
	} else if (matches("^[0-9]{1,6}(-|[-:][0-9]{1,6})?$", range)) {
		first = g_ascii_strtoull(range, &end, 10);
		guint64 second =
			*end && end[1] ? g_ascii_strtoull(end + 1, NULL, 10) : parts->len - 1;
		if (clips && *end == '-')
			second = MIN(second, parts->len - 1);
		if (first >= parts->len ||
		    (*end == '-' && (second >= parts->len || second < first)))
			return false;
		count = !*end ? 1 : *end == ':' ? MIN(second, parts->len) : second - first + 1;
	} else if (g_ascii_strcasecmp(range, "all")) {
		return false;
	}
	for (guint64 i = 0; i < count; i++)
		g_ptr_array_add(picked,
		                hwloc_bitmap_dup(parts->pdata[(first + i * step) % parts->len]));
	return true;
}

static GPtrArray *parts_inside(const GPtrArray *parts, const CpuSet *parent)
{
	GPtrArray *inside = g_ptr_array_new();

	for (guint i = 0; i < parts->len; i++)
		if (!parent || hwloc_bitmap_intersects(parts->pdata[i], parent))
			g_ptr_array_add(inside, parts->pdata[i]);
	return inside;
}

/* Reads one "TYPE:RANGE,RANGE", counting afresh inside each of `parents`. */
static GPtrArray *pick_parts(const struct machine *machine, const char *step,
                             const GPtrArray *parents, GError **error)
{
	g_auto(GStrv) halves = g_strsplit(step, ":", 2);
	hwloc_obj_type_t type;
	bool gpus = halves[0] && !g_ascii_strcasecmp(halves[0], "gpu");

	if (!halves[0] || !halves[1] || !*halves[1] ||
	    (!gpus && !part_type_parse(halves[0], &type))) {
		not_understood(step, error);
		return NULL;
	}
	g_autoptr(GPtrArray) parts = gpus ? machine_gpus(machine) : machine_parts(machine, type);
	g_auto(GStrv) ranges = g_strsplit(halves[1], ",", -1);
	g_autoptr(GPtrArray) picked = cpuset_array_new();

	/* Parents may differ in size, as cores of one and two threads do. One that has it is
	 * enough. */
	for (char **range = ranges; *range; range++) {
		bool found = false;
		guint most = 0;
		for (guint i = 0; i < (parents ? parents->len : 1); i++) {
			g_autoptr(GPtrArray) inside =
				parts_inside(parts, parents ? parents->pdata[i] : NULL);
			found |= inside->len && pick_range(*range, inside, parents, picked);
			/* A node of memory alone has no CPUs to pick from, which is no mistake. */
			found |= parents && hwloc_bitmap_iszero(parents->pdata[i]);
			most = MAX(most, inside->len);
		}
		if (!found) {
			g_set_error(error, TREADLE_ERROR, ERROR_USAGE,
			            "there is no %s:%s, as %s has %u of them\n"
			            "They count from 0; 'treadle topo' shows the machine.",
			            halves[0], *range,
			            parents ? "the part before it" : "the machine", most);
			return NULL;
		}
	}
	return g_steal_pointer(&picked);
}

static void name_cpu(struct reader *reader, CpuSet *named, int cpu)
{
	hwloc_bitmap_set(named, cpu);
	g_array_append_val(reader->order, cpu);
}

static void name_cpus(struct reader *reader, CpuSet *named, const CpuSet *cpus)
{
	for (int cpu = -1; (cpu = hwloc_bitmap_next(cpus, cpu)) >= 0;)
		name_cpu(reader, named, cpu);
}

static bool read_location(struct reader *reader, const char *term, CpuSet *named, GError **error)
{
	g_auto(GStrv) steps = g_strsplit(term, ".", -1);
	g_autoptr(GPtrArray) parts = NULL;

	for (char **step = steps; *step; step++) {
		g_autoptr(GPtrArray) parents = g_steal_pointer(&parts);
		if (!(parts = pick_parts(reader->machine, *step, parents, error)))
			return false;
	}
	for (guint i = 0; parts && i < parts->len; i++)
		name_cpus(reader, named, parts->pdata[i]);
	return parts || not_understood(term, error);
}

static bool read_numbers(struct reader *reader, const char *term, CpuSet *named)
{
	g_autoptr(GArray) numbers = cpu_list_parse(term);

	for (guint i = 0; numbers && i < numbers->len; i++)
		name_cpu(reader, named, g_array_index(numbers, int, i));
	return numbers;
}

static bool read_kind(struct reader *reader, bool fast, CpuSet *named, GError **error)
{
	const struct treadle_topology *topology = reader->machine->topology;
	struct core_kind kind;

	if (topology_core_kind(topology, 1, &kind) && !kind.ranked)
		return error_set(error, "the kernel does not say which cores are the fast ones\n"
		                        "Name them by number; 'treadle topo' lists the kinds.");
	for (int i = 0; i < topology->size; i++)
		if ((treadle_core_kind(topology, topology->cpus[i].logical) == 0) == fast)
			name_cpu(reader, named, topology->cpus[i].logical);
	return true;
}

static void keep_one_thread_a_core(struct reader *reader)
{
	const struct treadle_topology *topology = reader->machine->topology;
	const struct treadle_cpu *cpu = topology->cpus, *end = cpu + topology->size;
	g_autoptr(CpuSet) kept = hwloc_bitmap_alloc();

	while (cpu < end) {
		const struct treadle_cpu *next = cpu_run_end(cpu, end, LEVEL_CORE);
		while (cpu < next && !hwloc_bitmap_isset(reader->cpus, cpu->logical))
			cpu++;
		if (cpu < next)
			hwloc_bitmap_set(kept, cpu->logical);
		cpu = next;
	}
	hwloc_bitmap_copy(reader->cpus, kept);
}

static bool read_name(struct reader *reader, const char *name, CpuSet *named, GError **error)
{
	g_autoptr(CpuSet) cpus = NULL;

	if (matches("^(fast|slow)$", name))
		return read_kind(reader, matches("fast", name), named, error);
	if (matches("^(all|root)$", name)) {
		cpus = hwloc_bitmap_dup(reader->all);
	} else if (matches("^isolated$", name)) {
		cpus = machine_isolated(reader->machine);
	} else if (matches("^(os|pci)=", name)) {
		if (!(cpus = machine_near_device(reader->machine, name, error)))
			return false;
	} else if (matches("^0x[0-9a-f]+(,+(0x)?[0-9a-f]{1,8})*$", name)) {
		cpus = hwloc_bitmap_alloc();
		if (strchr(name, ',') ? hwloc_bitmap_sscanf(cpus, name)
		                      : hwloc_bitmap_taskset_sscanf(cpus, name))
			return not_understood(name, error);
	} else if (g_ascii_isdigit(*name)) {
		return read_numbers(reader, name, named) || not_understood(name, error);
	} else {
		return read_location(reader, name, named, error);
	}
	name_cpus(reader, named, cpus);
	return true;
}

static bool read_term(struct reader *reader, const char *term, GError **error)
{
	char sign = strchr("~x^", *term) ? *term : '+';
	bool no_smt = matches("^no-smt$", term);
	g_autoptr(CpuSet) named = hwloc_bitmap_alloc();

	if (!reader->started && (sign != '+' || no_smt))
		name_cpus(reader, reader->cpus, reader->all);
	reader->started = true;
	if (no_smt)
		keep_one_thread_a_core(reader);
	else if (!read_name(reader, term + (sign != '+'), named, error))
		return false;
	else if (sign == '~')
		hwloc_bitmap_andnot(reader->cpus, reader->cpus, named);
	else if (sign == 'x')
		hwloc_bitmap_and(reader->cpus, reader->cpus, named);
	else if (sign == '^')
		hwloc_bitmap_xor(reader->cpus, reader->cpus, named);
	else
		hwloc_bitmap_or(reader->cpus, reader->cpus, named);
	return true;
}

GArray *cpu_names_parse_order(const char *text, const struct machine *machine, const CpuSet *all,
                              GError **error)
{
	g_autoptr(CpuSet) cpus = hwloc_bitmap_alloc();
	g_autoptr(GArray) named = g_array_new(FALSE, FALSE, sizeof(int));
	struct reader reader = { .machine = machine, .all = all, .cpus = cpus, .order = named };

	/* A comma before a digit stays inside its term, as in "core:0,2". */
	g_auto(GStrv) terms = g_regex_split_simple(",?\\s+|,(?![0-9,])", text, G_REGEX_RAW, 0);
	reader.started = read_numbers(&reader, text, cpus);
	for (char **term = reader.started ? NULL : terms; term && *term; term++)
		if (**term && !read_term(&reader, *term, error))
			return NULL;
	if (!reader.started) {
		not_understood(text, error);
		return NULL;
	}

	GArray *order = g_array_new(FALSE, FALSE, sizeof(int));
	for (guint i = 0; i < named->len; i++) {
		int cpu = g_array_index(named, int, i);
		if (hwloc_bitmap_isset(cpus, cpu))
			g_array_append_val(order, cpu);
		hwloc_bitmap_clr(cpus, cpu);
	}
	return order;
}

CpuSet *cpu_names_parse(const char *text, const struct machine *machine, const CpuSet *all,
                        GError **error)
{
	g_autoptr(GArray) order = cpu_names_parse_order(text, machine, all, error);
	return order ? cpuset_of_order(order) : NULL;
}
