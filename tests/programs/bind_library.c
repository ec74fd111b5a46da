/* Prints what libtreadle says of a saved machine of eight CPUs, and binds itself to two real ones.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include <treadle/treadle.h>

static void print_list(const char *before, const int *numbers, int count)
{
	printf("%s[", before);
	for (int i = 0; i < count; i++)
		printf(i ? ", %d" : "%d", numbers[i]);
	printf("]");
}

static void print_mask(const char *before, int failure)
{
	int cpus[CPU_SETSIZE], count = 0;
	cpu_set_t mask;

	if (failure || sched_getaffinity(0, sizeof(mask), &mask))
		exit(3);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &mask))
			cpus[count++] = cpu;
	print_list(before, cpus, count);
}

int main(int argc, char **argv)
{
	struct treadle_topology *topology = treadle_topology_load(argv[1], NULL);
	int real[] = { atoi(argv[2]), atoi(argv[3]) }, cpus[8];

	print_list("{\"l3_of_5\": ", cpus, treadle_cache_cpus(topology, 5, 3, cpus));
	printf(", \"l3_bytes\": %zu", treadle_cache_size(topology, 5, 3));
	printf(", \"has_l2\": %s", treadle_cache_cpus(topology, 5, 2, cpus) < 0 ? "false" : "true");
	printf(", \"kind_count\": %d", treadle_core_kind_count(topology));
	for (int cpu = 0; cpu < 8; cpu++)
		cpus[cpu] = treadle_core_kind(topology, cpu);
	print_list(", \"kinds\": ", cpus, 8);
	print_list(", \"cache_spread\": ", cpus,
	           treadle_order(topology, TREADLE_CACHE_SPREAD, cpus));

	print_mask(", \"masks\": [", treadle_bind_thread(0, real[1]));
	print_mask(", ", treadle_bind_thread_to_set(0, real, 2));
	print_mask(", ", treadle_bind_thread_to_set(0, real, 1));
	print_mask(", ", treadle_unbind_thread(topology, 0));
	puts("]}");
	treadle_topology_destroy(topology);
	return 0;
}
