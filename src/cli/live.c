#include "cli/live.h"

#include "base/units.h"
#include "cli/cli.h"
#include "cli/traces.h"

/* Waking up is most of the cost of watching a quiet service. */
#define STEP_PERIOD (40 * NS_PER_MS)
/* With --span, how long a request has to end and so get its name. */
#define NAMING_LAG (2500 * NS_PER_MS)

bool live_init(struct live *live, char **command, uint64_t keep, GError **error)
{
	*live = (struct live){ .target = target_create(command, error) };
	if (!live->target)
		return false;
	live->catalog = catalog_create();
	live->flight = flight_create(live->catalog, keep);
	if (cli_span_pattern())
		live->chooser = span_chooser_create(live->catalog, cli_span_pattern(),
		                                    MIN(NAMING_LAG, keep / 4));
	return true;
}

int live_deinit(struct live *live)
{
	int status = target_finish(live->target);

	g_clear_pointer(&live->chooser, span_chooser_destroy);
	flight_destroy(live->flight);
	catalog_destroy(live->catalog);
	return status;
}

static void share_events(void *context, const struct event *events, size_t count)
{
	struct live *live = context;

	flight_add(live->flight, events, count);
	if (live->chooser)
		span_chooser_add(live->chooser, events, count);
	else
		live->sink(live->context, events, count);
}

static void catch_up(struct live *live, bool last)
{
	if (live->chooser)
		span_chooser_release(live->chooser, live->recorded, last, live->sink,
		                     live->context);
	live->now = live->chooser ? live->chooser->now : live->recorded;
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
	bool more = target_step(live->target, wake_fd, &live->recorded);

	catch_up(live, !more);
	flight_advance(live->flight, live->recorded);
	return more;
}

void live_forget(struct live *live, uint64_t before)
{
	session_forget(target_session(live->target), MIN(before, flight_start(live->flight)));
}

void live_stop(struct live *live)
{
	live->recorded = target_stop(live->target);
	catch_up(live, true);
	if (live->chooser && !live->chooser->matched)
		cli_say("no span was named '%s'\nA pattern matches the whole name, with * and ?.",
		        cli_span_pattern());
}

uint64_t live_keep(const char *text)
{
	uint64_t keep = cli_duration("--keep", text, 10 * NS_PER_S);

	if (keep < NS_PER_S || keep > 3600 * NS_PER_S)
		cli_usage_error("--keep: %s is out of range\nGive a time from 1s to 60m.", text);
	return keep;
}
