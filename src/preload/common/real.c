#include "preload/common/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "preload/common/libc.h"

struct real real;
struct settings settings;

static void *next_condvar_function(const char *name)
{
	void *next = dlsym(RTLD_NEXT, name);
#ifdef __x86_64__
	/* Before 2.36, dlsym gives the function for the condition variables of 2002. */
	if (glibc_dlvsym && next == glibc_dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
		return glibc_dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
#endif
	return next;
}

static void *next_function(const char *name)
{
	return strncmp(name, "pthread_cond", strlen("pthread_cond")) ? dlsym(RTLD_NEXT, name)
	                                                             : next_condvar_function(name);
}

/* A musl program inherits the probe for glibc from a parent, and may call its further hooks. */
static void make_up_for_musl(void)
{
	real.next[HOOK_pread64] = real.next[HOOK_pread];
	real.next[HOOK_pwrite64] = real.next[HOOK_pwrite];
	real.next[HOOK_sendfile64] = real.next[HOOK_sendfile];
	/* It would keep the error for a name that it lacks until the program asks. */
	dlerror();
}

void settings_record_to(const char address[WIRE_ADDRESS_SIZE])
{
	memcpy(settings.address, address, WIRE_ADDRESS_SIZE);
	settings.cycles = address[WIRE_CLOCK_AT] == WIRE_CLOCK_CYCLES;
	settings.ticks = address[WIRE_TICKS_AT] == WIRE_TICKS_ON;
	settings.record = true;
}

static unsigned long number_in(const char *text)
{
	unsigned long number = 0;

	for (; text && *text >= '0' && *text <= '9'; text++)
		number = number * 10 + (*text - '0');
	return number;
}

static void read_settings(void)
{
	const char *address = getenv(WIRE_RECORDER_VARIABLE);
	const char *interval = getenv(WIRE_INTERVAL_VARIABLE);
	const char *policy = getenv(WIRE_POLICY_VARIABLE);
	const char *filters = getenv(WIRE_FILTERS_VARIABLE);

	if (address && strlen(address) == WIRE_ADDRESS_SIZE)
		settings_record_to(address);
	settings.interval_us = number_in(interval);
	settings.tries_filters = filters;
	settings.harmless_filters = number_in(filters);
	settings.fair = policy && !strcmp(policy, "fair");
}

/* Threads that race here store the same values. */
__attribute__((constructor)) void real_resolve(void)
{
	static const char *const names[HOOK_COUNT] = { HOOK_NAMES };
	int saved = errno;

	if (real.ready)
		return;
	/* Under glibc a search that fails allocates, and the caller may be an allocator. */
	for (int hook = 0; hook < HOOK_COUNT; hook++)
		if (hook != HOOK_treadle_probe_mark)
			real.next[hook] = next_function(names[hook]);
	if (!libc_is_glibc())
		make_up_for_musl();
	real.cond_wait = next_condvar_function("pthread_cond_wait");
	real.getcpuclockid = dlsym(RTLD_NEXT, "pthread_getcpuclockid");
	real.dlclose = dlsym(RTLD_NEXT, "dlclose");
	read_settings();
	__atomic_store_n(&real.ready, true, __ATOMIC_RELEASE);
	errno = saved;
}
