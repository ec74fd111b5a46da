/* Counts the machine's CPUs while it is confined, as the fair policy would have it. */
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "../../src/wire/busy_threads.h"

int main(void)
{
	const struct busy_thread_calls *threads = dlsym(RTLD_DEFAULT, "treadle_busy_threads");

	threads->note_busy(getpid());
	if (!threads->confine(getpid(), sched_getcpu()))
		return 1;
	return printf("%ld\n", sysconf(_SC_NPROCESSORS_ONLN)) < 0;
}
