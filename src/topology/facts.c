#include "topology/facts.h"

#include "topology/machine.h"

json_t *machine_facts(const struct machine *machine)
{
	g_autofree char *sct = treadle_topology_sct(machine->topology);
	json_t *cpus = json_array();

	for (int i = 0; i < machine->topology->size; i++) {
		const struct treadle_cpu *cpu = &machine->topology->cpus[i];
		json_t *node = cpu_node(cpu) < 0 ? json_null() : json_integer(cpu_node(cpu));
		json_array_append_new(
			cpus,
			json_pack("{si si si si so sb}", "cpu", cpu->logical, "thread", cpu->thread,
		                  "core", cpu->core, "package", cpu->processor, "node", node,
		                  "allowed", hwloc_bitmap_isset(machine->allowed, cpu->logical)));
	}
	return json_pack("{so ss}", "cpus", cpus, "sct", sct);
}

json_t *topology_facts(void)
{
	g_autoptr(Machine) machine = machine_create(NULL, NULL, DETAIL_CORES, NULL);
	return machine ? machine_facts(machine) : NULL;
}
