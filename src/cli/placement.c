#include "cli/placement.h"

#include <inttypes.h>

#include "base/units.h"
#include "cli/cli.h"
#include "placement/cpu_conflicts.h"
#include "placement/external_binder.h"
#include "process/preload.h"

/* A server runs for weeks, so its user hears this early that the binding is no good. */
static const uint64_t PATIENCE = 10 * NS_PER_S;

static struct {
	char *bind, *try_bind, *sct, *cpus, *threads, *per;
	gboolean main, wrap, local_memory;
} given;

const GOptionEntry bind_options[] = {
	{ "bind", 0, 0, G_OPTION_ARG_FILENAME, &given.bind,
	  "Bind by u, ns, ts, ps, s, nnts, nnps, tnnps or db", "TYPE" },
	{ "try-bind", 0, 0, G_OPTION_ARG_FILENAME, &given.try_bind,
	  "As --bind, but start unbound if it cannot", "TYPE" },
	{ "sct", 0, 0, G_OPTION_ARG_FILENAME, &given.sct, "Use this topology, as erl's +sct",
	  "STRING" },
	{ "cpus", 0, 0, G_OPTION_ARG_FILENAME, &given.cpus, "Bind only to these CPUs, as in 0-3,8",
	  "LIST" },
	{ "threads", 0, 0, G_OPTION_ARG_FILENAME, &given.threads,
	  "Bind only threads whose names match this glob", "PATTERN" },
	{ "per", 0, 0, G_OPTION_ARG_FILENAME, &given.per, "One CPU for each: thread or process",
	  "UNIT" },
	{ "main", 0, 0, G_OPTION_ARG_NONE, &given.main, "Bind the main thread too", NULL },
	{ "wrap", 0, 0, G_OPTION_ARG_NONE, &given.wrap, "Go round the order when the CPUs run out",
	  NULL },
	{ "local-memory", 0, 0, G_OPTION_ARG_NONE, &given.local_memory,
	  "Prefer memory on each thread's own node", NULL },
	{ 0 },
};

const GOptionEntry *const placement_options = bind_options + 2;

enum treadle_bind_type placement_parse_type(const char *name)
{
	g_autofree char *clean = g_strdelimit(g_strstrip(g_strdup(name)), "-", '_');
	int type = treadle_bind_type_parse(clean);

	if (type < 0)
		cli_usage_error("'%s' is not a bind type\n"
		                "Use u, ns, ts, ps, s, nnts, nnps, tnnps or db; "
		                "'treadle topo' compares them.",
		                name);
	return type;
}

CpuSet *placement_parse_cpus(const char *list)
{
	g_autoptr(GError) error = NULL;
	CpuSet *cpus = list ? cpuset_parse(list, &error) : NULL;

	if (error)
		cli_usage_error("--cpus: %s", error->message);
	return cpus;
}

static bool parse_per_process(const char *unit)
{
	g_autofree char *clean = g_strstrip(g_ascii_strdown(unit ?: "thread", -1));

	if (!g_str_equal(clean, "thread") && !g_str_equal(clean, "process"))
		cli_usage_error("--per takes 'thread' or 'process', not '%s'", unit);
	return g_str_equal(clean, "process");
}

const struct placement *placement_read(const char *type)
{
	static struct placement placement;
	const size_t pattern_max = sizeof(((struct bind_table *)NULL)->pattern) - 1;

	hwloc_bitmap_free(placement.cpus);
	placement = (struct placement){
		.type = placement_parse_type(type),
		.sct = given.sct,
		.cpus = placement_parse_cpus(given.cpus),
		.threads = given.threads,
		.per_process = parse_per_process(given.per),
		.main = given.main,
		.wrap = given.wrap,
		.local_memory = given.local_memory,
	};
	if (given.threads && (!*given.threads || strlen(given.threads) > pattern_max))
		cli_usage_error("--threads takes a pattern of 1 to %zu bytes, such as 'worker-*'",
		                pattern_max);
	if (given.threads && placement.per_process)
		cli_usage_error("--per process binds all threads of a process, so --threads cannot "
		                "choose among them");
	return &placement;
}

void placement_warn_of_cpu_conflicts(const struct bind_table *table)
{
	g_autoptr(CpuSet) ours = hwloc_bitmap_alloc();
	g_autoptr(GHashTable) own_pids = g_hash_table_new(NULL, NULL);

	for (int slot = 0; slot < table->reach; slot++) {
		uint64_t owner = table->slots[slot];
		if (owner) {
			hwloc_bitmap_set(ours, bind_slot_cpu(table, slot));
			g_hash_table_add(own_pids, GINT_TO_POINTER(bind_owner_pid(owner)));
		}
	}
	g_autoptr(GArray) conflicts = cpu_conflicts_find(ours, own_pids);
	g_autofree char *warning = cpu_conflicts_warning(conflicts);
	if (warning)
		cli_say("%s", warning);
}

struct binding {
	struct slot_table slot_table;
	struct external_binder *binder;
	bool has_preload, has_spoken, has_checked_conflicts;
	uint64_t start;
};

static json_t *describe(const struct placement *placement, const struct bind_table *table)
{
	json_t *order = json_array();
	g_autofree char *threads =
		placement->threads ? g_utf8_make_valid(placement->threads, -1) : NULL;

	for (int slot = 0; slot < table->cpu_count; slot++)
		json_array_append_new(order, json_integer(bind_slot_cpu(table, slot)));
	return json_pack("{ss so ss? ss? ss sb sb sb}", "type",
	                 treadle_bind_type_name(placement->type), "order", order, "sct",
	                 placement->sct, "threads", threads, "per",
	                 placement->per_process ? "process" : "thread", "main", placement->main,
	                 "wrap", placement->wrap, "local_memory", placement->local_memory);
}

static bool prepare(struct binding *binding, const struct placement *placement,
                    struct launch *launch, GError **error)
{
	g_autoptr(Machine) machine = machine_create(placement->sct, NULL, DETAIL_CORES, error);
	if (!machine || !slot_table_check_permission(placement, error))
		return false;

	g_autoptr(CpuSet) original_mask = affinity_get(0);
	if (!slot_table_init(&binding->slot_table, placement, machine, original_mask, true, error))
		return false;

	enum linkage linkage = program_linkage(launch->path);
	binding->has_preload = linkage == LINKAGE_GLIBC || linkage == LINKAGE_MUSL;
	if (placement->local_memory && !binding->has_preload)
		cli_say("--local-memory has no effect on %s, which is bound from outside",
		        launch->argv[0]);
	/* A static program may start others that are not. A foreign loader would complain. */
	if (linkage != LINKAGE_FOREIGN && !launch_preload(launch, "bind", error))
		return false;
	g_autofree char *announcement = slot_table_announcement(&binding->slot_table);
	launch_setenv(launch, BIND_VARIABLE, announcement);
	return true;
}

static const char *chosen_type(void)
{
	bool places = given.cpus || given.threads || given.per || given.main || given.wrap ||
	              given.local_memory;

	if (given.bind && given.try_bind)
		cli_usage_error("give --bind or --try-bind, not both");
	if (!given.bind && !given.try_bind && places)
		cli_usage_error("the placement options need a bind type\nAdd --bind db.");
	return given.bind ?: given.try_bind ?: "u";
}

/* As erl, which takes +sct alone but never a bad one. */
static bool check_unused_sct(GError **error)
{
	g_autoptr(Machine) machine = machine_create(given.sct, NULL, DETAIL_CORES, error);

	if (machine && !given.bind && !given.try_bind)
		cli_say("--sct binds nothing by itself\nAdd --bind db.");
	return machine;
}

bool binding_create(struct launch *launch, json_t *facts, struct binding **binding, GError **error)
{
	const struct placement *placement = placement_read(chosen_type());

	*binding = NULL;
	if (placement->type == TREADLE_UNBOUND)
		return !placement->sct || check_unused_sct(error);

	g_autofree struct binding *made = g_new0(struct binding, 1);
	g_autoptr(GError) failure = NULL;
	if (prepare(made, placement, launch, &failure)) {
		if (facts)
			json_object_set_new(facts, "binding",
			                    describe(placement, made->slot_table.table));
		*binding = g_steal_pointer(&made);
		return true;
	}

	slot_table_deinit(&made->slot_table);
	if (failure->code == ERROR_USAGE) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	if (given.bind)
		return error_set(error, "%s\n--try-bind starts the program unbound in such a case.",
		                 failure->message);
	cli_say("%s\nThe program starts unbound.", failure->message);
	return true;
}

static void explain(struct binding *binding, const char *so_far)
{
	const struct bind_table *table = binding->slot_table.table;

	if (binding->has_spoken || (table->bound && !table->refused))
		return;
	binding->has_spoken = true;
	if (table->refused)
		cli_say("the kernel refused to bind %" PRIu64 " of %" PRIu64 " threads: %s\n"
		        "The program's cpuset or system call filter changed after it started.",
		        table->refused, table->refused + table->bound, g_strerror(table->refusal));
	else if (table->without_slot)
		cli_say("nothing was bound%s: the program kept its threads off the order's CPUs\n"
		        "Remove its own affinity settings, or name its CPUs with --cpus.",
		        so_far);
	else if (table->started && *table->pattern)
		cli_say("nothing was bound%s: no thread's name matched '%s'\n"
		        "The pattern is a glob for the whole name; 'treadle bindings' lists names.",
		        so_far, table->pattern);
	else
		cli_say("nothing was bound%s: treadle saw the program start no threads\n%s", so_far,
		        table->main ? "Its main thread was out of reach."
		        : table->per_process
		                ? "Add --main to bind the first process."
		                : "Add --main to bind its main thread, or --per process "
		                  "for worker processes.");
}

int binding_step(struct binding *binding, int pid)
{
	if (!binding)
		return -1;
	if (!binding->binder) {
		binding->slot_table.table->root = pid;
		binding->binder = external_binder_create_for_run(&binding->slot_table, pid,
		                                                 binding->has_preload);
		binding->start = monotonic_ns();
	}
	if (monotonic_ns() - binding->start > PATIENCE)
		explain(binding, " so far");
	return external_binder_step(binding->binder) / NS_PER_MS + 1;
}

void binding_check_cpu_conflicts(struct binding *binding)
{
	if (binding->has_checked_conflicts || monotonic_ns() - binding->start <= PATIENCE)
		return;
	binding->has_checked_conflicts = true;
	placement_warn_of_cpu_conflicts(binding->slot_table.table);
}

void binding_destroy(struct binding *binding)
{
	if (!binding)
		return;
	if (binding->binder) {
		explain(binding, "");
		external_binder_destroy(binding->binder);
	}
	slot_table_deinit(&binding->slot_table);
	g_free(binding);
}
