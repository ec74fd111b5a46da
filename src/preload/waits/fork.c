/*
 * While the kernel copies a process's page tables, any other thread that writes to memory stops in
 * a page fault, where no hook sees it. The recorder has to know when that hid stalls that matter.
 */
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/waits/lanes.h"

enum {
	LONG_FORK_US = 20000
};

/* Time on the clock would also count a fork that merely lost its CPU. */
static int64_t cpu_time_us(void)
{
	KEEP_ERRNO;
	struct rusage usage;

	if (syscall(SYS_getrusage, RUSAGE_THREAD, &usage))
		return 0;
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
	       usage.ru_stime.tv_usec;
}

HOOK pid_t fork(void)
{
	real_need();
	if (!lane_of_caller())
		return REAL(fork)();

	int64_t before = cpu_time_us();
	pid_t child = REAL(fork)();
	struct wait_lane *lane = child > 0 ? lane_of_caller() : NULL;
	if (lane && cpu_time_us() - before >= LONG_FORK_US)
		lane_put(lane,
		         &(struct wait_record){ .kind = WAIT_LONG_FORK,
		                                .time = ring_clock(settings.cycles) },
		         NULL);
	return child;
}
