/*
 * One GIL as a patched interpreter would log it. That prints "busy" after each wake-up; this also
 * prints it when the wait begins, so that a picture drawn from the log shows the whole wait.
 */
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "output/export/export.h"
#include "output/export/line.h"
#include "trace/gil_line.h"
#include "trace/state.h"

struct log_writer {
	const struct export_job *job;
	bool inside; /* the window; before it, events only set the state below */
	uint64_t tick;
	struct state state;
};

static void write_line(struct log_writer *log, enum gil_verb verb, uint32_t id)
{
	static const char *const starts[] = {
		[GIL_TAKE] = "take gil: ", [GIL_DROP] = "drop gil: ", [GIL_BUSY] = "busy gil: "
	};
	const struct thread_entry *thread = catalog_thread(log->job->catalog, id);
	char line[96], *at = line_text(line, starts[verb]);

	if (!log->inside || !id)
		return;
	/* A log's thread keeps its number as its name, where it may be negative. */
	int64_t ident = log->job->axis.unit == AXIS_LOG_TICKS
	                        ? g_ascii_strtoll(thread->name, NULL, 10)
	                        : thread->tid;
	if (ident < 0)
		*at++ = '-';
	at = line_number(at, ident < 0 ? -(uint64_t)ident : (uint64_t)ident);
	at = line_number(line_text(at, " "), log->tick);
	if (verb == GIL_BUSY)
		at = line_number(line_text(at, " "),
		                 state_resource(&log->state, log->job->axis.gil)->interval);
	*at++ = '\n';
	fwrite_unlocked(line, 1, at - line, log->job->out);
}

static void move_to(struct log_writer *log, uint64_t time)
{
	if (log->job->axis.unit == AXIS_LOG_TICKS)
		log->tick = time;
	else if (log->job->axis.unit == AXIS_TIME)
		log->tick = time / NS_PER_US;
}

static void enter_window(struct log_writer *log)
{
	const struct resource_now *gil = state_resource(&log->state, log->job->axis.gil);
	GPtrArray *threads = log->state.threads.live;

	log->inside = true;
	move_to(log, log->job->window.from);
	if (gil->held)
		write_line(log, GIL_TAKE, gil->holder);
	for (guint i = 0; i < threads->len; i++)
		if (thread_wait_for(threads->pdata[i], gil->id))
			write_line(log, GIL_BUSY, ((struct thread_now *)threads->pdata[i])->id);
}

static void write_found(void *log, struct resource_now *gil, struct thread_now *holder,
                        const struct event *cause)
{
	write_line(log, GIL_TAKE, holder->id);
}

static void write_take(void *log, struct resource_now *gil, struct thread_now *holder,
                       uint32_t previous_holder, const struct event *cause)
{
	write_line(log, GIL_TAKE, holder->id);
}

static void write_drop(void *log, struct resource_now *gil, struct thread_now *holder,
                       const struct event *cause)
{
	write_line(log, GIL_DROP, holder->id);
}

static void write_busy(void *log, struct resource_now *gil, struct thread_now *thread,
                       struct open_wait *wait, const struct event *cause)
{
	write_line(log, GIL_BUSY, thread->id);
}

static const struct state_observer line_writer = {
	.hold_begins = write_take,
	.holder_found = write_found,
	.hold_ends = write_drop,
	.wait_begins = write_busy,
};

static void follow(struct log_writer *log, const struct event *event)
{
	move_to(log, event->time);
	state_apply(&log->state, event, &line_writer);
	if (event->kind == EVENT_TICKS && log->job->axis.unit != AXIS_TIME)
		log->tick = MAX(log->tick, event->value);
	else if (event->kind == EVENT_RETRY || event->kind == EVENT_REQUEST)
		write_line(log, GIL_BUSY, event->thread);
	else if ((event->kind == EVENT_FOUND || event->kind == EVENT_RESUME) && log->inside)
		fprintf(log->job->out, GIL_GAP_LINE "%" PRIu64 "\n", event->value);
}

static void write_notes(const struct export_job *job)
{
	for (const char *const *note = job->notes; *note; note++) {
		g_autofree char *safe = text_printable(*note);
		/* Scripts that read these logs take any line with a colon for an event. */
		fprintf(job->out, "# %s\n", g_strdelimit(safe, ":", ';'));
	}
}

void export_gil_log(const struct export_job *job)
{
	struct log_writer log = { .job = job };
	const struct event *events;
	bool past = false;

	state_init(&log.state, 0, 0, &log);
	write_notes(job);
	trace_seek(job->trace, job->window.from);
	for (size_t count;
	     !past && !ferror(job->out) && (count = trace_read(job->trace, &events));) {
		for (const struct event *event = events; event < events + count; event++) {
			if (!log.inside && event->time >= job->window.from)
				enter_window(&log);
			if ((past = event->time > job->window.to))
				break;
			if (event->resource == job->axis.gil || event->kind == EVENT_BREAK ||
			    event->kind == EVENT_RESUME)
				follow(&log, event);
		}
	}
	follow(&log, &(struct event){ .time = job->window.to, .kind = EVENT_BREAK });
	state_deinit(&log.state);
}
