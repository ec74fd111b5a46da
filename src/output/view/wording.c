#include "output/view/wording.h"

const struct lane_look *lane_look(int kind)
{
	static const struct lane_look looks[LANE_KINDS] = {
		[STATE_RUNNING] = { "running", "Running", "ran", "hold" },
		[STATE_SPINNING] = { "spinning", "Spinning", "spun", "spin" },
		[STATE_RUNNABLE] = { "runnable", "Waiting for a CPU", "CPU wait", "runnable" },
		[STATE_GIL] = { "gil", "Waiting for the GIL", "GIL wait", "wait" },
		[STATE_LOCK] = { "lock", "Waiting for a lock", "lock wait", "lock" },
		[STATE_WORLD] = { "world", "Stopped", "stopped", "world" },
		[STATE_SIGNAL] = { "signal", "Waiting for a thread", "waiting", "signal" },
		[STATE_IO] = { "io", "In I/O or asleep", "I/O", "outside" },
		[STATE_SLEEP] = { "sleep", "In I/O or asleep", "asleep", "outside" },
		[STATE_UNKNOWN] = { "unknown", "Not seen", "not seen", "track" },
		[LANE_IDLE] = { "idle", "Idle", "idle", "idle" },
		[LANE_INNER] = { "inner", "A wait inside another", "nested", "wait" },
		[LANE_HOLD] = { "hold", "Holding the GIL", "held", "hold" },
		[LANE_OFF_CPU] = { "offCpu", "Holding, off the CPU", "off the CPU", "off-cpu" },
		[LANE_COLLECT] = { "collect", "Collecting garbage", "collecting", "collect" },
		[LANE_GAP] = { "gap", "Events lost", "lost", "gap" },
		[LANE_REQUESTS] = { "requests", "Drop request", "asked", "request" },
		[LANE_SIGHTINGS] = { "sightings", "Seen on a CPU", "seen", "hold" },
		[LANE_PAUSE] = { "pause", "No switch records", "no records", "gap" },
		[LANE_QUEUED] = { "queued", "Waiting for a CPU", "CPU wait", "runnable" },
		[LANE_CPU_TIME] = { "cpuTime", "Running", "ran", "hold" },
	};
	return &looks[kind];
}

char *resource_title(const struct catalog *catalog, uint32_t resource)
{
	const struct resource_entry *entry = catalog_resource(catalog, resource);

	if (entry->kind == RESOURCE_GIL)
		return entry->flags & GIL_SUBINTERPRETER ? g_strdup_printf("Sub-GIL %u", resource)
		                                         : g_strdup("GIL");

	const struct resource_traits *traits = resource_traits(entry->kind);
	/* A type such as "RLock" says what the thing is; "asyncio" says only whose loop it is. */
	bool typed = *entry->type && strcmp(entry->type, traits->name) != 0;
	bool held = traits->shape == SHAPE_HELD;
	GString *title = g_string_new(typed  ? entry->type
	                              : held ? strchr(traits->noun, ' ') + 1
	                                     : traits->name);

	if (typed && held)
		g_string_append_printf(title, " %s", traits->name);
	if (*entry->name)
		g_string_append_printf(title, " '%s'", entry->name);
	return g_string_free(title, FALSE);
}

char *frame_title(const struct catalog *catalog, uint32_t frame)
{
	const struct frame_entry *entry = catalog_frame(catalog, frame);
	g_autofree char *place = catalog_place(catalog, frame);

	if (!*entry->function || (entry->flags & FRAME_NATIVE && !entry->line))
		return g_steal_pointer(&place);
	return g_strconcat(entry->function, " · ", place, NULL);
}

char *gil_description(const struct analysis *analysis, uint32_t gil)
{
	const char *python = catalog_resource(analysis->catalog, gil)->python;
	GString *text = g_string_new(NULL);

	if (*python)
		g_string_printf(text, "Python %s", python);
	const struct gil_figures *figures =
		gil < analysis->gils->len ? &g_array_index(analysis->gils, struct gil_figures, gil)
					  : NULL;
	if (figures && figures->interval_us)
		g_string_append_printf(
			text, "%sswitch interval %g ms%s", text->len ? ", " : "",
			figures->interval_us / 1e3,
			figures->min_interval_us != figures->max_interval_us ? " at the end" : "");
	return g_string_free(text, FALSE);
}

char *process_title(const struct catalog *catalog, uint32_t process)
{
	const struct process_entry *entry = catalog_process(catalog, process);

	return entry->pid ? g_strdup_printf("%s %u", *entry->name ? entry->name : "process",
	                                    entry->pid)
	                  : g_strdup("Threads");
}

void add_picture_notes(const struct zoom *zoom, GStrvBuilder *notes)
{
	struct lane_total pauses = lane_total(zoom_lane(zoom, ROW_TRACE, 0, LANE_PAUSE));

	if (pauses.covered) {
		g_autofree char *note = g_strdup_printf(
			"The kernel's switch records have %s pause%s, of %s in all. There the CPUs "
			"are hatched, and waiting for a CPU is drawn from counters.",
			format_count(pauses.count).text, pauses.count == 1 ? "" : "s",
			format_duration(pauses.covered).text);
		g_strv_builder_add(notes, note);
	}
	if (zoom->threads_dropped) {
		g_autofree char *note = g_strdup_printf(
			"%s threads that did least before they ended have no row. They count in "
			"the findings and the totals.",
			format_count(zoom->threads_dropped).text);
		g_strv_builder_add(notes, note);
	}
}
