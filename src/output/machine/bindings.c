/* Where a process's threads may run, as text, as JSON and as erl's tuple. */
#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "output/machine/views.h"
#include "output/text/terminal.h"
#include "topology/parts.h"
#include "wire/bind.h"

/* A thread is bound when it may run on one CPU only. */
static const struct treadle_cpu *place_of(const struct thread_binding *thread,
                                          const struct machine *machine)
{
	return machine_cpu(machine, cpuset_only(thread->mask));
}

/* The core, cache or node that a thread with several CPUs is confined to, or NULL. */
static char *part_of(const struct thread_binding *thread, const struct machine *machine)
{
	int count = hwloc_bitmap_weight(thread->mask);
	return count > 1 && count < machine->topology->size ? machine_name_of(machine, thread->mask)
	                                                    : NULL;
}

static void add_share(struct terminal_table *table, double share)
{
	terminal_table_add_cell(table, isnan(share) ? "-" : "%.0f%%", 100 * share);
}

static void add_place(struct terminal_table *table, const struct thread_binding *thread,
                      const struct machine *machine)
{
	const struct treadle_cpu *cpu = place_of(thread, machine);
	g_autofree char *part = part_of(thread, machine);
	g_autoptr(GString) place = g_string_new(NULL);

	for (enum level level = 0; cpu && level < LEVEL_COUNT; level++)
		if (cpu_id(cpu, level) >= 0)
			g_string_append_printf(place, "%s%s %d", place->len ? ", " : "",
			                       level_name(level), cpu_id(cpu, level));
	terminal_table_add_cell(table, "%s", cpu ? place->str : part ?: "unbound");
}

static void print_threads(FILE *out, const struct binding_status *status,
                          const struct machine *machine)
{
	struct terminal_table *table =
		terminal_table_create(CELLS("TID", "<NAME", "<CPUS", "LOAD", "QUEUED", "<PLACE"));

	for (guint i = 0; i < status->threads->len; i++) {
		const struct thread_binding *thread = binding_status_thread(status, i);
		g_autofree char *cpus = cpuset_text(thread->mask);
		terminal_table_add_cell(table, "%d", thread->tid);
		terminal_table_add_cell(table, "%s", thread->name);
		terminal_table_add_cell(table, "%s", cpus);
		add_share(table, thread->load);
		add_share(table, thread->queued);
		add_place(table, thread, machine);
	}
	terminal_table_print_whole(table, out, "\n");
}

static int count_bound_to(const struct binding_status *status, int cpu)
{
	int count = 0;
	for (guint i = 0; i < status->threads->len; i++)
		count += cpuset_only(binding_status_thread(status, i)->mask) == cpu;
	return count;
}

static struct cpu_load load_of(const struct binding_status *status, int cpu)
{
	struct cpu_load load = { NAN, NAN, NAN, NAN, NAN, NAN, NAN };
	load_meter_get(status->meter, cpu, &load);
	return load;
}

static void print_cpus(FILE *out, const struct binding_status *status,
                       const struct machine *machine)
{
	struct terminal_table *table = terminal_table_create(
		CELLS("CPU", "BOUND", "USER", "SYSTEM", "IRQ", "IOWAIT", "STEAL", "IDLE"));

	for (int i = 0; i < machine->topology->size; i++) {
		int cpu = machine->topology->cpus[i].logical;
		struct cpu_load load = load_of(status, cpu);
		double shares[] = { load.user,   load.system, load.interrupts,
			            load.iowait, load.steal,  load.idle };
		terminal_table_add_cell(table, "%d", cpu);
		terminal_table_add_cell(table, "%d", count_bound_to(status, cpu));
		for (size_t share = 0; share < G_N_ELEMENTS(shares); share++)
			add_share(table, shares[share]);
	}
	terminal_table_print_whole(table, out, "\n");
}

static void print_memory(FILE *out, const struct memory_use *memory)
{
	struct terminal_table *table = terminal_table_create(CELLS("NODE", "MEMORY", "SHARE"));
	uint64_t total = 0;

	for (guint node = 0; node < memory->bytes->len; node++)
		total += g_array_index(memory->bytes, uint64_t, node);
	for (guint node = 0; node < memory->bytes->len; node++) {
		uint64_t bytes = g_array_index(memory->bytes, uint64_t, node);
		if (!bytes)
			continue;
		g_autofree char *size = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
		terminal_table_add_cell(table, "%u", node);
		terminal_table_add_cell(table, "%s", size);
		terminal_table_add_cell(table, "%s", format_share(bytes, total).text);
	}
	terminal_table_print_whole(table, out, "\n");
	for (guint i = 0; i < memory->policies->len; i++)
		fprintf(out, "%s%s%s",
		        i ? ", " : "Memory policy: ", (char *)memory->policies->pdata[i],
		        i + 1 == memory->policies->len ? "\n" : "");
}

void binding_status_print(FILE *out, const struct binding_status *status,
                          const struct machine *machine)
{
	g_autofree char *name = text_printable(binding_status_thread(status, 0)->name);
	int unbound = count_bound_to(status, -1), count = status->threads->len;

	fprintf(out, "%s (%d): %d of %d thread%s bound; loads over %s\n", name, status->pid,
	        count - unbound, count, count == 1 ? "" : "s",
	        format_duration(status->duration_ns).text);
	print_threads(out, status, machine);
	print_cpus(out, status, machine);
	print_memory(out, &status->memory);
}

static json_t *share_json(double share)
{
	return isnan(share) ? json_null() : json_real(round(share * 1000) / 1000);
}

static json_t *cpu_list_json(const CpuSet *set)
{
	json_t *list = json_array();
	for (int cpu = -1; (cpu = hwloc_bitmap_next(set, cpu)) >= 0;)
		json_array_append_new(list, json_integer(cpu));
	return list;
}

static json_t *name_json(const char *name)
{
	g_autofree char *valid = g_utf8_make_valid(name, -1);
	return json_string(valid);
}

static json_t *thread_json(const struct thread_binding *thread, const struct machine *machine)
{
	const struct treadle_cpu *cpu = place_of(thread, machine);
	json_t *place = NULL;

	if (cpu)
		place = json_pack("{si si si si so?}", "cpu", cpu->logical, "thread", cpu->thread,
		                  "core", cpu->core, "package", cpu->processor, "node",
		                  cpu_node(cpu) < 0 ? NULL : json_integer(cpu_node(cpu)));
	return json_pack("{si so so so? si so so}", "tid", thread->tid, "name",
	                 name_json(thread->name), "cpus", cpu_list_json(thread->mask), "place",
	                 place, "last_cpu", thread->last_cpu, "load", share_json(thread->load),
	                 "queued", share_json(thread->queued));
}

static json_t *load_json(const struct binding_status *status, int cpu)
{
	struct cpu_load load = load_of(status, cpu);

	return json_pack("{si si so so so so so so so}", "cpu", cpu, "bound_threads",
	                 count_bound_to(status, cpu), "busy", share_json(load.busy), "user",
	                 share_json(load.user), "system", share_json(load.system), "irq",
	                 share_json(load.interrupts), "iowait", share_json(load.iowait), "steal",
	                 share_json(load.steal), "idle", share_json(load.idle));
}

static json_t *memory_json(const struct memory_use *memory)
{
	if (!memory->policies->len)
		return json_null();

	json_t *nodes = json_array(), *policies = json_array();
	for (guint node = 0; node < memory->bytes->len; node++) {
		json_int_t bytes = g_array_index(memory->bytes, uint64_t, node);
		if (bytes)
			json_array_append_new(nodes,
			                      json_pack("{si sI}", "node", node, "bytes", bytes));
	}
	for (guint i = 0; i < memory->policies->len; i++)
		json_array_append_new(policies, name_json(memory->policies->pdata[i]));
	return json_pack("{so so}", "nodes", nodes, "policies", policies);
}

json_t *binding_status_json(const struct binding_status *status, const struct machine *machine)
{
	json_t *threads = json_array(), *cpus = json_array(), *overlaps = json_array();

	for (guint i = 0; i < status->threads->len; i++)
		json_array_append_new(threads,
		                      thread_json(binding_status_thread(status, i), machine));
	for (int i = 0; i < machine->topology->size; i++)
		json_array_append_new(cpus, load_json(status, machine->topology->cpus[i].logical));
	for (guint i = 0; i < status->conflicts->len; i++) {
		const struct cpu_conflict *conflict =
			&g_array_index(status->conflicts, struct cpu_conflict, i);
		json_array_append_new(overlaps, json_pack("{si so so}", "pid", conflict->pid,
		                                          "name", name_json(conflict->name), "cpus",
		                                          cpu_list_json(conflict->cpus)));
	}
	return json_pack("{si sI so so so so}", "pid", status->pid, "duration_ns",
	                 (json_int_t)status->duration_ns, "threads", threads, "cpus", cpus,
	                 "overlaps", overlaps, "memory", memory_json(&status->memory));
}

static bool is_scheduler(const char *name)
{
	return bind_name_matches(BIND_SCHEDULER_PATTERNS, name);
}

void binding_status_print_erlang(FILE *out, const struct binding_status *status)
{
	bool is_erl = false;
	for (guint i = 0; i < status->threads->len; i++)
		is_erl |= is_scheduler(binding_status_thread(status, i)->name);

	/*
	 * When a whole process has one CPU, masks cannot tell bound from unbound. erl then calls
	 * its first scheduler bound, if it was asked to bind, and the others unbound.
	 */
	int main_cpu = cpuset_only(binding_status_thread(status, 0)->mask), shown = 0;
	bool confined =
		main_cpu >= 0 && count_bound_to(status, main_cpu) == (int)status->threads->len;

	fputc('{', out);
	for (guint i = 0; i < status->threads->len; i++) {
		const struct thread_binding *thread = binding_status_thread(status, i);
		int cpu = cpuset_only(thread->mask);
		if (is_erl ? !is_scheduler(thread->name)
		           : !i && cpu < 0 && status->threads->len > 1)
			continue;
		if (is_erl && confined && (shown || !status->erl_binds))
			cpu = -1;
		fputs(shown++ ? "," : "", out);
		fprintf(out, cpu < 0 ? "unbound" : "%d", cpu);
	}
	fputs("}\n", out);
}
