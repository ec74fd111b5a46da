#include "cli/controls.h"

#include "base/units.h"
#include "cli/cli.h"
#include "linux/fatal_calls.h"
#include "process/preload.h"
#include "wire/busy_threads.h"
#include "wire/seccomp.h"
#include "wire/settings.h"

static char *interval_text, *policy_text, **variables;

const GOptionEntry control_options[] = {
	{ "switch-interval", 0, 0, G_OPTION_ARG_FILENAME, &interval_text,
	  "Start Python with this switch interval", "T" },
	{ "gil", 0, 0, G_OPTION_ARG_FILENAME, &policy_text, "Who gets the GIL next: stock or fair",
	  "POLICY" },
	{ "env", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &variables,
	  "Set a variable for the program; repeatable", "NAME=VALUE" },
	{ 0 },
};

static void set_variables(struct launch *launch)
{
	for (char **text = variables; text && *text; text++) {
		g_auto(GStrv) halves = g_strsplit(*text, "=", 2);
		if (g_strv_length(halves) < 2 || !*halves[0])
			cli_usage_error("--env takes NAME=VALUE, not '%s'", *text);
		launch_setenv(launch, halves[0], halves[1]);
	}
}

/* The fair policy keeps busy threads out of the others' way, through the bind library. */
static bool let_threads_move(struct launch *launch, GError **error)
{
	static const long calls[] = { SYS_sched_getaffinity, SYS_sched_setaffinity,
		                      SYS_sched_getattr, SYS_sched_setattr };

	launch->environment = g_environ_unsetenv(launch->environment, BUSY_THREADS_VARIABLE);
	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
		if (seccomp_kills(calls[i]))
			return true;
	g_autofree char *filters = g_strdup_printf("%u", seccomp_filter_count());
	launch_setenv(launch, BUSY_THREADS_VARIABLE, filters);
	return launch_preload(launch, "bind", error);
}

bool controls_apply(struct launch *launch, GError **error)
{
	set_variables(launch);
	if (interval_text) {
		uint64_t ns = cli_duration("--switch-interval", interval_text, 0);
		if (ns < NS_PER_US || ns > 3600 * NS_PER_S)
			cli_usage_error("--switch-interval %s is out of range\nGive 1us to 1h.",
			                interval_text);
		g_autofree char *us = g_strdup_printf("%" G_GUINT64_FORMAT, ns / NS_PER_US);
		launch_setenv(launch, WIRE_INTERVAL_VARIABLE, us);
	}
	if (policy_text) {
		g_autofree char *policy = g_strstrip(g_ascii_strdown(policy_text, -1));
		if (!g_str_equal(policy, "stock") && !g_str_equal(policy, "fair"))
			cli_usage_error("'%s' is not a GIL policy\nGive stock or fair.",
			                policy_text);
		launch_setenv(launch, WIRE_POLICY_VARIABLE, policy);
	}
	if (!interval_text && !policy_text)
		return true;

	enum linkage linkage = program_linkage(launch->path);
	if (linkage == LINKAGE_PRIVILEGED || linkage == LINKAGE_FOREIGN)
		return error_set(error, "cannot change the GIL of %s: %s\nStart Python itself.",
		                 launch->argv[0],
		                 linkage == LINKAGE_FOREIGN
		                         ? "it is built for another processor"
		                         : "it is set-user-ID, so it loads no probe");
	bool fair = !g_strcmp0(g_environ_getenv(launch->environment, WIRE_POLICY_VARIABLE), "fair");
	return (!fair || let_threads_move(launch, error)) && launch_preload(launch, "probe", error);
}
