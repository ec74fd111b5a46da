#include "cli/binding.h"

#include <inttypes.h>

#include "base/units.h"
#include "cli/cli.h"
#include "cli/placement.h"
#include "placement/external_binder.h"
#include "placement/idle_slots.h"
#include "placement/memory.h"
#include "process/preload.h"
#include "topology/cpu_names.h"

/* A server runs for weeks, so its user hears this early that the binding is no good. */
static const uint64_t PATIENCE = 10 * NS_PER_S;

/* What the whole program gets just before its exec. treadle itself stays where it is. */
static struct {
	CpuSet *cpus; /* NULL without --within */
	struct memory_policy memory;
} confinement;

struct binding {
	struct slot_table slot_table;
	struct external_binder *binder;
	bool has_preload, has_spoken, has_checked_conflicts;
	struct idle_slots *idle_slots;
	uint64_t start, judged_at;
};

static void confine(void *unused)
{
	if (confinement.cpus)
		affinity_set(0, confinement.cpus);
	if (confinement.memory.mode)
		memory_policy_apply(&confinement.memory);
}

static bool read_within(const char *text, const struct machine *machine, GError **error)
{
	g_autoptr(CpuSet) mask = affinity_get(0) ?: hwloc_bitmap_alloc();
	g_autoptr(CpuSet) named = cpu_names_parse(text, machine, mask, error);

	if (!named) {
		g_prefix_error(error, "--within: ");
		return false;
	}
	if (!slot_table_check_permission(&(struct placement){ 0 }, error))
		return false;
	confinement.cpus = affinity_try(named);
	if (hwloc_bitmap_iszero(confinement.cpus))
		return error_set(error,
		                 "--within %s leaves the program no CPU that it may use\n"
		                 "'treadle topo' shows the CPUs that are allowed.",
		                 text);
	hwloc_bitmap_andnot(named, named, confinement.cpus);
	g_autofree char *missing = cpuset_text(named);
	if (*missing)
		cli_say("--within: CPUs %s are offline or outside the cpuset, and are left out",
		        missing);
	return true;
}

static bool read_memory(const struct launch_placement *asked, GError **error)
{
	if (!asked->nodes ||
	    memory_policy_parse(asked->nodes, asked->interleave, &confinement.memory, error))
		return true;
	g_prefix_error(error, "%s: ", asked->interleave ? "--interleave" : "--membind");
	return false;
}

static json_t *describe(const struct placement *placement, const struct slot_table *slot_table)
{
	json_t *order = json_array();
	g_autofree char *joined = placement->threads ? g_strjoinv(" ", placement->threads) : NULL;
	g_autofree char *threads = joined ? g_utf8_make_valid(joined, -1) : NULL;

	for (int slot = 0; slot < slot_table->table->place_count; slot++) {
		g_autoptr(CpuSet) place = slot_table_place(slot_table, slot);
		json_array_append_new(order, json_integer(hwloc_bitmap_first(place)));
	}
	return json_pack("{ss so ss? ss? ss sb sb sb sb}", "type",
	                 placement->order ? "list" : treadle_bind_type_name(placement->type),
	                 "order", order, "sct", placement->sct, "threads", threads, "per",
	                 placement->per_process ? "process" : "thread", "main", placement->main,
	                 "wrap", placement->wrap, "reserve", placement->reserve, "local_memory",
	                 placement->local_memory);
}

static bool prepare(struct binding *binding, const struct placement *placement,
                    const struct machine *machine, struct launch *launch, GError **error)
{
	if (!slot_table_check_permission(placement, error))
		return false;

	g_autoptr(CpuSet) original_mask =
		confinement.cpus ? hwloc_bitmap_dup(confinement.cpus) : affinity_get(0);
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

/* Takes the failure over. True when the program is to start all the same. */
static bool forgive(GError *failure, bool may_start_unbound, GError **error)
{
	if (failure->code == ERROR_USAGE) {
		g_propagate_error(error, failure);
		return false;
	}
	g_autoptr(GError) owned = failure;
	if (!may_start_unbound)
		return error_set(error, "%s\n--try-bind starts the program unbound in such a case.",
		                 owned->message);
	cli_say("%s\nThe program starts unbound.", owned->message);
	return true;
}

bool binding_create(struct launch *launch, json_t *facts, struct binding **binding, GError **error)
{
	struct launch_placement asked = placement_read_for_launch();
	const struct placement *placement = &asked.placement;
	GError *failure = NULL;

	*binding = NULL;
	if (!read_memory(&asked, error))
		return false;
	if (asked.nodes || placement->within)
		launch->before_exec = confine;
	/* As erl, treadle takes +sct alone but never a bad one. */
	if (!placement_binds(placement) && !placement->sct && !placement->within)
		return true;

	g_autoptr(Machine) machine =
		machine_create(placement->sct, NULL, placement_detail(placement),
	                       placement->within ? error : &failure);
	if (!machine)
		return failure && forgive(failure, asked.may_start_unbound, error);
	if (placement->within && !read_within(placement->within, machine, error))
		return false;
	if (!placement_binds(placement))
		return true;

	g_autofree struct binding *made = g_new0(struct binding, 1);
	if (!prepare(made, placement, machine, launch, &failure)) {
		slot_table_deinit(&made->slot_table);
		return forgive(failure, asked.may_start_unbound, error);
	}
	if (facts)
		json_object_set_new(facts, "binding", describe(placement, &made->slot_table));
	made->idle_slots = idle_slots_create(made->slot_table.table);
	*binding = g_steal_pointer(&made);
	return true;
}

/* Says it once. */
static void judge_idle_slots(struct binding *binding)
{
	g_autofree char *warning = idle_slots_judge(binding->idle_slots);

	binding->judged_at = monotonic_ns();
	if (warning) {
		cli_say("%s", warning);
		g_clear_pointer(&binding->idle_slots, idle_slots_destroy);
	}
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
	else if (table->started && *table->patterns)
		cli_say("nothing was bound%s: no thread's name matched '%s'\n"
		        "The pattern is a glob for the whole name; 'treadle bindings' lists names.",
		        so_far, table->patterns);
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
		binding->start = binding->judged_at = monotonic_ns();
		/* The binder is about to look at its mask, and its exec is yet to come. */
		if (confinement.cpus)
			affinity_set(pid, confinement.cpus);
	}
	idle_slots_sample(binding->idle_slots);
	if (monotonic_ns() - binding->judged_at > PATIENCE)
		judge_idle_slots(binding);
	if (monotonic_ns() - binding->start > PATIENCE)
		explain(binding, " so far");
	return external_binder_step(binding->binder) / NS_PER_MS + 1;
}

void binding_check_cpu_conflicts(struct binding *binding)
{
	if (binding->has_checked_conflicts || monotonic_ns() - binding->start <= PATIENCE)
		return;
	binding->has_checked_conflicts = true;
	placement_warn_of_cpu_conflicts(&binding->slot_table);
}

void binding_destroy(struct binding *binding)
{
	if (!binding)
		return;
	if (binding->binder) {
		explain(binding, "");
		judge_idle_slots(binding);
		external_binder_destroy(binding->binder);
	}
	idle_slots_destroy(binding->idle_slots);
	slot_table_deinit(&binding->slot_table);
	g_free(binding);
}
