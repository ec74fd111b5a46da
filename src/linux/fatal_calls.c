#include "linux/fatal_calls.h"

#include <glib.h>

#include "wire/seccomp.h"

bool seccomp_kills(long number)
{
	enum verdict {
		UNTRIED,
		HARMLESS,
		FATAL
	};
	static _Atomic char verdicts[1024];
	_Atomic char *verdict = &verdicts[number % G_N_ELEMENTS(verdicts)];

	if (*verdict == UNTRIED) {
		int saved = errno;
		bool fatal = seccomp_filter_count() &&
		             seccomp_kills_for(&(struct system_call){ .number = number }, 1);
		*verdict = fatal ? FATAL : HARMLESS;
		errno = saved;
	}
	return *verdict == FATAL;
}

static const char *find_probe_obstacle(void)
{
	// clang-format off
	static const struct system_call calls[] = {
		PROBE_CALLS(SYSTEM_CALL)
		SYSTEM_CALL(bind, -1)
		SYSTEM_CALL(listen, -1)
		SYSTEM_CALL(accept4, -1)
		SYSTEM_CALL(recvmsg, -1)
		SYSTEM_CALL(getsockopt, -1, SOL_SOCKET, SO_PEERCRED)
	};
	// clang-format on

	if (!seccomp_filter_count() || !seccomp_kills_for(calls, G_N_ELEMENTS(calls)))
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
		if (seccomp_kills_for(&calls[i], 1))
			return calls[i].name;
	return NULL;
}

const char *seccomp_probe_obstacle(void)
{
	static const char *name;
	static bool known;

	if (!known)
		name = find_probe_obstacle();
	known = true;
	return name;
}
