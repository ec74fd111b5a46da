/* libtreadle's calls that move a thread. */
#include <errno.h>

#include "topology/topology.h"

int treadle_bind_thread_to_set(pid_t tid, const int *cpus, int count)
{
	wide_set set;

	CPU_ZERO_S(sizeof(set), set);
	for (int i = 0; i < count; i++) {
		if (cpus[i] < 0 || cpus[i] > TREADLE_ID_MAX)
			return -EINVAL;
		CPU_SET_S(cpus[i], sizeof(set), set);
	}
	return sched_setaffinity(tid, sizeof(set), set) ? -errno : 0;
}

int treadle_bind_thread(pid_t tid, int cpu)
{
	return treadle_bind_thread_to_set(tid, &cpu, 1);
}

int treadle_unbind_thread(const struct treadle_topology *topology, pid_t tid)
{
	return sched_setaffinity(tid, sizeof(wide_set), topology->original_mask) ? -errno : 0;
}
