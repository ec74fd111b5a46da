#include "cli/controls.h"

#include "base/units.h"
#include "cli/cli.h"
#include "process/preload.h"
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
	return launch_preload(launch, "probe", error);
}
