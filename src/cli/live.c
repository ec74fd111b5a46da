#include "cli/live.h"

#include "base/units.h"
#include "cli/cli.h"

/* Waking up is most of the cost of watching a quiet service. */
#define STEP_PERIOD (40 * NS_PER_MS)

bool live_init(struct live *live, char **command, uint64_t keep, GError **error)
{
	*live = (struct live){ .target = target_create(command, error) };
	if (!live->target)
		return false;
	live->catalog = catalog_create();
	live->flight = flight_create(live->catalog, keep);
	return true;
}

int live_deinit(struct live *live)
{
	int status = target_finish(live->target);

	flight_destroy(live->flight);
	catalog_destroy(live->catalog);
	return status;
}

static void share_events(void *context, const struct event *events, size_t count)
{
	struct live *live = context;

	flight_add(live->flight, events, count);
	live->sink(live->context, events, count);
}

static void restate(void *live, event_sink *sink, void *context)
{
	flight_restate(((struct live *)live)->flight, sink, context);
}

bool live_start(struct live *live, uint64_t kernel_period, bool display, GError **error)
{
	struct session_options options = {
		.period = STEP_PERIOD,
		.kernel_period = kernel_period,
		.switches = true,
		.native = display,
		.may_subscribe = display,
		.restate = restate,
	};

	if (display)
		target_keep_output(live->target);
	return target_start(live->target, live->catalog, &options, share_events, live, error);
}

bool live_step(struct live *live, int wake_fd)
{
	bool more = target_step(live->target, wake_fd, &live->now);

	flight_advance(live->flight, live->now);
	return more;
}

void live_forget(struct live *live, uint64_t before)
{
	session_forget(target_session(live->target), MIN(before, flight_start(live->flight)));
}

void live_stop(struct live *live)
{
	live->now = target_stop(live->target);
}

uint64_t live_keep(const char *text)
{
	uint64_t keep = cli_duration("--keep", text, 10 * NS_PER_S);

	if (keep < NS_PER_S || keep > 3600 * NS_PER_S)
		cli_usage_error("--keep: %s is out of range\nGive a time from 1s to 60m.", text);
	return keep;
}
