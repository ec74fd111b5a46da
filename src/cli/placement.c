#include "cli/placement.h"

#include "cli/cli.h"
#include "placement/cpu_conflicts.h"
#include "topology/cpu_names.h"
#include "topology/parts.h"

static struct {
	char *bind, *try_bind, *within, *membind, *interleave;
	char *sct, *cpus, **threads, *per, *each;
	gboolean main, wrap, reserve, local_memory;
} given;

enum {
	LAUNCH_OPTION_COUNT =
		5 /* the first so many apply only to a program that is being started */
};

const GOptionEntry bind_options[] = {
	{ "bind", 0, 0, G_OPTION_ARG_FILENAME, &given.bind,
	  "Bind by u, ns, ts, ps, s, nnts, nnps, tnnps, db or cs", "TYPE" },
	{ "try-bind", 0, 0, G_OPTION_ARG_FILENAME, &given.try_bind,
	  "As --bind, but start unbound if it cannot", "TYPE" },
	{ "within", 0, 0, G_OPTION_ARG_FILENAME, &given.within,
	  "Confine the whole program, as in 0-3 or node:1", "CPUS" },
	{ "membind", 0, 0, G_OPTION_ARG_FILENAME, &given.membind,
	  "Take memory from these nodes only", "NODES" },
	{ "interleave", 0, 0, G_OPTION_ARG_FILENAME, &given.interleave,
	  "Spread memory over these nodes, page by page", "NODES" },
	{ "sct", 0, 0, G_OPTION_ARG_FILENAME, &given.sct, "Use this topology, as erl's +sct",
	  "STRING" },
	{ "cpus", 0, 0, G_OPTION_ARG_FILENAME, &given.cpus, "Bind only to these CPUs, as in 0-3,8",
	  "CPUS" },
	{ "threads", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &given.threads,
	  "Bind only threads that match this glob; repeatable", "PATTERN" },
	{ "per", 0, 0, G_OPTION_ARG_FILENAME, &given.per, "What is bound: thread or process",
	  "UNIT" },
	{ "each", 0, 0, G_OPTION_ARG_FILENAME, &given.each,
	  "What each gets: cpu, core, l2, l3, node or package", "PART" },
	{ "main", 0, 0, G_OPTION_ARG_NONE, &given.main, "Bind the main thread too", NULL },
	{ "wrap", 0, 0, G_OPTION_ARG_NONE, &given.wrap, "Go round the order when the CPUs run out",
	  NULL },
	{ "reserve", 0, 0, G_OPTION_ARG_NONE, &given.reserve,
	  "Keep other threads off the bound ones' CPUs", NULL },
	{ "local-memory", 0, 0, G_OPTION_ARG_NONE, &given.local_memory,
	  "Prefer memory on each thread's own node", NULL },
	{ 0 },
};

const GOptionEntry *const placement_options = bind_options + LAUNCH_OPTION_COUNT;

void placement_parse_type(const char *name, struct placement *placement)
{
	g_autofree char *clean = g_strdelimit(g_strstrip(g_strdup(name)), "-", '_');
	int type = treadle_bind_type_parse(clean);

	if (type >= 0)
		placement->type = type;
	else if (cpu_names_is_order(name))
		placement->order = name;
	else
		cli_usage_error("'%s' is not a bind type\n"
		                "Use u, ns, ts, ps, s, nnts, nnps, tnnps, db or cs, which "
		                "'treadle topo' compares,\nor list the CPUs in order, as in 3,1,0.",
		                name);
}

hwloc_obj_type_t placement_parse_each(const char *name)
{
	hwloc_obj_type_t type = HWLOC_OBJ_PU;

	if (name && g_ascii_strcasecmp(name, "cpu") && !part_type_parse(name, &type))
		cli_usage_error("--each takes cpu, core, l2, l3, node or package, not '%s'", name);
	return type;
}

static bool parse_per_process(const char *unit)
{
	g_autofree char *clean = g_strstrip(g_ascii_strdown(unit ?: "thread", -1));

	if (!g_str_equal(clean, "thread") && !g_str_equal(clean, "process"))
		cli_usage_error("--per takes 'thread' or 'process', not '%s'", unit);
	return g_str_equal(clean, "process");
}

static void check_patterns(char **patterns)
{
	size_t bytes = 1;

	for (; patterns && *patterns; patterns++) {
		if (!**patterns)
			cli_usage_error("--threads takes a pattern, such as 'worker-*'");
		bytes += strlen(*patterns) + 1;
	}
	if (bytes > BIND_PATTERNS_BYTES)
		cli_usage_error("the patterns of --threads take over %d bytes\nUse wildcards.",
		                BIND_PATTERNS_BYTES);
}

struct placement placement_read(const char *type)
{
	struct placement placement = {
		.sct = given.sct,
		.cpus = given.cpus,
		.within = given.within,
		.threads = given.threads,
		.each = placement_parse_each(given.each),
		.per_process = parse_per_process(given.per),
		.main = given.main,
		.wrap = given.wrap,
		.reserve = given.reserve,
		.local_memory = given.local_memory,
	};

	placement_parse_type(type, &placement);
	check_patterns(given.threads);
	if (given.threads && placement.per_process)
		cli_usage_error("--per process binds all threads of a process, so --threads cannot "
		                "choose among them");
	return placement;
}

struct launch_placement placement_read_for_launch(void)
{
	const char *type = given.bind ?: given.try_bind;

	if (given.bind && given.try_bind)
		cli_usage_error("give --bind or --try-bind, not both");
	if (!!given.membind + !!given.interleave + given.local_memory > 1)
		cli_usage_error("give only one of --membind, --interleave and --local-memory");
	if (!type && given.cpus)
		cli_usage_error("--cpus only chooses the CPUs to bind to\n"
		                "Add --bind db, or confine the whole program with --within.");
	if (!type && (given.threads || given.per || given.each || given.main || given.wrap ||
	              given.reserve || given.local_memory))
		cli_usage_error("the placement options need a bind type\nAdd --bind db.");
	if (!type && given.sct && !given.within)
		cli_say("--sct binds nothing by itself\nAdd --bind db.");
	return (struct launch_placement){
		.placement = placement_read(type ?: "u"),
		.may_start_unbound = given.try_bind,
		.nodes = given.membind ?: given.interleave,
		.interleave = given.interleave,
	};
}

void placement_warn_of_cpu_conflicts(const struct slot_table *slot_table)
{
	const struct bind_table *table = slot_table->table;
	g_autoptr(CpuSet) ours = hwloc_bitmap_alloc();
	g_autoptr(GHashTable) own_pids = g_hash_table_new(NULL, NULL);

	for (int slot = 0; slot < table->reach; slot++) {
		uint64_t owner = table->slots[slot];
		if (owner) {
			g_autoptr(CpuSet) place = slot_table_place(slot_table, slot);
			hwloc_bitmap_or(ours, ours, place);
			g_hash_table_add(own_pids, GINT_TO_POINTER(bind_owner_pid(owner)));
		}
	}
	g_autoptr(GArray) conflicts = cpu_conflicts_find(ours, own_pids);
	g_autofree char *warning = cpu_conflicts_warning(conflicts);
	if (warning)
		cli_say("%s", warning);
}
