#include "runtimes/beam/threads.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

struct beam_thread beam_thread_named(const char *process, const char *thread)
{
	/* Up to OTP 25, and since. The kernel keeps 15 characters. */
	static const char *const patterns[BEAM_HELPER][2] = {
		[BEAM_SCHEDULER] = { "[0-9]*_scheduler", "erts_sched_[0-9]*" },
		[BEAM_DIRTY_CPU] = { "[0-9]*_dirty_cpu*", "erts_dcpus_[0-9]*" },
		[BEAM_DIRTY_IO] = { "[0-9]*_dirty_io*", "erts_dios_[0-9]*" },
	};

	if (strcmp(process, "beam.smp") != 0)
		return (struct beam_thread){ BEAM_NO_ROLE, 0 };
	for (enum beam_role role = 0; role < BEAM_HELPER; role++) {
		if (!fnmatch(patterns[role][0], thread, 0) ||
		    !fnmatch(patterns[role][1], thread, 0))
			return (struct beam_thread){
				role, strtoul(thread + strcspn(thread, "0123456789"), NULL, 10)
			};
	}
	return (struct beam_thread){ BEAM_HELPER, 0 };
}

const char *beam_role_name(enum beam_role role)
{
	static const char *const names[] = { "scheduler", "dirty CPU scheduler",
		                             "dirty I/O scheduler", "Erlang helper", "" };

	return names[role];
}
