/* The threads of Erlang's virtual machine, known by the names that it gives them. */
#pragma once

/* In the order in which a report shows them. */
enum beam_role {
	BEAM_SCHEDULER,
	BEAM_DIRTY_CPU,
	BEAM_DIRTY_IO,
	BEAM_HELPER,
	BEAM_NO_ROLE,
};

struct beam_thread {
	enum beam_role role;
	unsigned number; /* of a scheduler of any kind, from 1 */
};

/* The names are the kernel's. */
struct beam_thread beam_thread_named(const char *process, const char *thread);
/* "scheduler", "dirty CPU scheduler" */
const char *beam_role_name(enum beam_role role);
