#include <inttypes.h>

#include "base/units.h"
#include "cli/cli.h"
#include "cli/placement.h"
#include "linux/procfs.h"
#include "placement/binding_status.h"
#include "placement/external_binder.h"
#include "placement/idle_slots.h"
#include "placement/original_mask.h"

static struct {
	char *pid, *type;
	gboolean follow;
} given;

static const GOptionEntry options[] = {
	{ "pid", 'p', 0, G_OPTION_ARG_FILENAME, &given.pid, "The process to bind", "PID" },
	{ "follow", 0, 0, G_OPTION_ARG_NONE, &given.follow, "Stay, and bind new threads too",
	  NULL },
	{ "bind", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &given.type, NULL, NULL },
	{ 0 },
};

static struct usage usage = {
	.operands = "TYPE -p PID",
	.summary = "Binds the threads of a running process to CPUs, oldest first.\n"
		   "TYPE is ns, ts, ps, s, nnts, nnps, tnnps, db or cs, or CPUs in order.\n"
		   "The type u undoes it.",
	.examples = "  treadle pin db -p 4242\n"
		    "  treadle pin ts --threads 'worker-*' --cpus 8-15 --follow -p 4242\n"
		    "  treadle pin db --per process -p $(cat gunicorn.pid)\n"
		    "  treadle pin u -p 4242",
	.options = { options },
};

static bool has_children(int pid)
{
	g_autoptr(GArray) tids = procfs_threads(pid);

	for (guint i = 0; i < tids->len; i++) {
		g_autoptr(GArray) children = procfs_children(pid, g_array_index(tids, int, i));
		if (children->len)
			return true;
	}
	return false;
}

static bool unpin(int pid, const struct original_mask *original, bool children, GError **error)
{
	g_autofree struct bind_table *no_slots = g_new0(struct bind_table, 1);
	struct slot_table nowhere = { .table = no_slots, .original_mask = original->cpus };
	g_autoptr(ExternalBinder) binder =
		external_binder_create_for_pin(&nowhere, pid, children, original->narrowed);
	g_autofree char *cpus = cpuset_text(original->cpus);

	if (!external_binder_pin(binder, error))
		return false;
	original_mask_forget(pid);
	cli_say("unbound %d of %d threads; all may use CPUs %s",
	        external_binder_threads_moved(binder), external_binder_threads_seen(binder), cpus);
	return true;
}

static void tell_outcome(int pid, const struct external_binder *binder,
                         const struct bind_table *table)
{
	const char *unit = table->per_process ? "processes" : "threads";

	if (table->bound && table->per_process)
		cli_say("bound %" PRIu64 " of %" PRIu64 " processes", table->bound,
		        table->bound + table->without_slot);
	else if (table->bound)
		cli_say("bound %" PRIu64 " of %d threads", table->bound,
		        external_binder_threads_seen(binder));
	else if (table->started && *table->patterns)
		cli_say("nothing was bound: no thread's name matches '%s'\n"
		        "'treadle bindings -p %d' lists the names.",
		        table->patterns, pid);
	else
		cli_say("nothing was bound: process %d has only its main thread\n"
		        "Add --main to bind that, or --per process for its children.",
		        pid);
	if (table->without_slot)
		cli_say("the order has room for %d, so later %s stay unbound; --wrap goes round",
		        table->place_count, unit);
}

static void warn_of_idle_slots(struct bind_table *table)
{
	const uint64_t span = 250 * NS_PER_MS;
	g_autoptr(IdleSlots) watch = table->without_slot ? idle_slots_create(table) : NULL;

	if (!watch)
		return;
	idle_slots_sample(watch);
	g_usleep(span / NS_PER_US);
	idle_slots_sample(watch);
	g_autofree char *warning = idle_slots_judge(watch);
	if (warning)
		cli_say("%s", warning);
}

/* Whether the masks of the process's threads will no longer add up to its original one. */
static bool hides_original_mask(const struct placement *placement)
{
	return placement->main || placement->per_process || placement->reserve;
}

static bool leaves_original_mask(const struct slot_table *slot_table)
{
	for (int slot = 0; slot < slot_table->table->place_count; slot++) {
		g_autoptr(CpuSet) place = slot_table_place(slot_table, slot);
		if (!hwloc_bitmap_isincluded(place, slot_table->original_mask))
			return true;
	}
	return false;
}

static bool follow(int pid, struct external_binder *binder, const struct bind_table *table,
                   GError **error)
{
	struct task_stat first, now;

	/* The start time tells the process from a later one with its id. */
	if (procfs_stat(pid, pid, &first))
		while (procfs_stat(pid, pid, &now) && now.start_ticks == first.start_ticks &&
		       !(now.ending && now.threads <= 1) && !table->refused)
			g_usleep(external_binder_step(binder) / NS_PER_US);
	return !table->refused ||
	       error_set(error,
	                 "cannot bind a new thread of process %d: %s\n"
	                 "Its user or cpuset has changed: pin it again, or undo with 'pin u'.",
	                 pid, g_strerror(table->refusal));
}

static bool pin(int pid, const struct placement *placement, const struct machine *machine,
                struct original_mask *original, GError **error)
{
	g_auto(SlotTable) slot_table = { 0 };
	if (!slot_table_init(&slot_table, placement, machine, original->cpus, false, error))
		return false;

	bool children = placement->per_process && has_children(pid);
	original->children |= children;
	slot_table.table->root = pid;
	if ((hides_original_mask(placement) || leaves_original_mask(&slot_table)) &&
	    !original_mask_save(pid, original, error))
		return false;
	g_autoptr(ExternalBinder) binder =
		external_binder_create_for_pin(&slot_table, pid, children, original->narrowed);
	if (!external_binder_pin(binder, error) ||
	    (!slot_table.table->bound && !binding_status_check_process(pid, error)))
		return false;

	tell_outcome(pid, binder, slot_table.table);
	placement_warn_of_cpu_conflicts(&slot_table);
	warn_of_idle_slots(slot_table.table);
	if (placement->local_memory)
		cli_say("--local-memory has no effect from outside\n"
		        "Unless told otherwise, the kernel puts new pages on a thread's own node.");
	return !given.follow || follow(pid, binder, slot_table.table, error);
}

int command_pin(int argc, char **argv)
{
	usage.options[1] = placement_options;
	g_auto(GStrv) operands = cli_parse(&usage, argc, argv);
	if (g_strv_length(operands) != !given.type || !given.pid)
		cli_usage_error("give one bind type and a process, as in 'treadle pin db -p 4242'");
	const struct placement asked = placement_read(given.type ?: operands[0]),
			       *placement = &asked;
	int pid = cli_pid(given.pid);

	g_autoptr(GError) error = NULL;
	g_auto(OriginalMask) original = { 0 };
	g_autoptr(Machine) machine =
		machine_create(placement->sct, NULL, placement_detail(placement), &error);
	if (!machine || !binding_status_check_process(pid, &error) ||
	    !original_mask_read(pid, &original, &error))
		return cli_fail(error);

	bool done =
		!placement_binds(placement)
			? unpin(pid, &original, original.children || placement->per_process, &error)
			: pin(pid, placement, machine, &original, &error);
	return done ? 0 : cli_fail(error);
}
