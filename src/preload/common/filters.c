#include "preload/common/filters.h"

#include "preload/common/real.h"
#include "wire/seccomp.h"

bool filters_allow_ring(void)
{
	static const struct system_call calls[] = { PROBE_CALLS(SYSTEM_CALL) };

	/* When it attaches, treadle reads the filters from outside. */
	if (!settings.tries_filters)
		return true;

	unsigned count = seccomp_filter_count();
	if (count > settings.harmless_filters) {
		if (seccomp_kills_for(calls, sizeof(calls) / sizeof(*calls)))
			return false;
		settings.harmless_filters = count;
	}
	return true;
}
