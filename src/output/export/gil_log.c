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

struct log_writer {
	const struct export_job *job;
	bool ticks_only;
	bool inside; /* the window; before it, events only set the state below */
	uint64_t tick, interval;
	uint32_t holder;
	GHashTable *waiters;
};

static void write_line(const struct log_writer *log, enum gil_verb verb, uint32_t id)
{
	static const char *const starts[] = {
		[GIL_TAKE] = "take gil: ", [GIL_DROP] = "drop gil: ", [GIL_BUSY] = "busy gil: "
	};
	const struct thread_entry *thread = catalog_thread(log->job->catalog, id);
	char line[96], *at = line_text(line, starts[verb]);

	if (!log->inside)
		return;
	/* A log's thread keeps its number as its name, where it may be negative. */
	int64_t ident = log->ticks_only ? g_ascii_strtoll(thread->name, NULL, 10) : thread->tid;
	if (ident < 0)
		*at++ = '-';
	at = line_number(at, ident < 0 ? -(uint64_t)ident : (uint64_t)ident);
	at = line_number(line_text(at, " "), log->tick);
	if (verb == GIL_BUSY)
		at = line_number(line_text(at, " "), log->interval);
	*at++ = '\n';
	fwrite_unlocked(line, 1, at - line, log->job->out);
}

static void move_to(struct log_writer *log, uint64_t time)
{
	if (log->ticks_only)
		log->tick = time;
	else if (!log->job->ticks)
		log->tick = time / NS_PER_US;
}

static void enter_window(struct log_writer *log)
{
	GHashTableIter waiters;
	void *waiter;

	log->inside = true;
	move_to(log, log->job->window.from);
	if (log->holder)
		write_line(log, GIL_TAKE, log->holder);
	for (g_hash_table_iter_init(&waiters, log->waiters);
	     g_hash_table_iter_next(&waiters, &waiter, NULL);)
		write_line(log, GIL_BUSY, GPOINTER_TO_UINT(waiter));
}

static void drop(struct log_writer *log)
{
	if (log->holder)
		write_line(log, GIL_DROP, log->holder);
	log->holder = 0;
}

static void follow(struct log_writer *log, const struct event *event)
{
	void *thread = GUINT_TO_POINTER(event->thread);

	move_to(log, event->time);
	switch (event->kind) {
	case EVENT_TICKS:
		if (log->job->ticks)
			log->tick = MAX(log->tick, event->value);
		break;
	case EVENT_INTERVAL:
		log->interval = event->value;
		break;
	case EVENT_HOLDING:
	case EVENT_TAKE:
		if (event->kind == EVENT_HOLDING && log->holder == event->thread)
			break;
		drop(log);
		g_hash_table_remove(log->waiters, thread);
		write_line(log, GIL_TAKE, log->holder = event->thread);
		break;
	case EVENT_DROP:
		drop(log);
		break;
	case EVENT_WAITING:
	case EVENT_WAIT:
	case EVENT_RETRY:
	case EVENT_REQUEST:
		if (g_hash_table_add(log->waiters, thread) || event->kind != EVENT_WAITING)
			write_line(log, GIL_BUSY, event->thread);
		break;
	case EVENT_ABANDON:
		g_hash_table_remove(log->waiters, thread);
		break;
	case EVENT_LOST:
	case EVENT_BREAK:
	case EVENT_RESOURCE_END:
		drop(log);
		g_hash_table_remove_all(log->waiters);
		break;
	case EVENT_FOUND:
	case EVENT_RESUME:
		if (log->inside)
			fprintf(log->job->out, GIL_GAP_LINE "%" PRIu64 "\n", event->value);
		break;
	}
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
	struct log_writer log = { .job = job,
		                  .ticks_only = trace_info(job->trace)->ticks_only,
		                  .waiters = g_hash_table_new(NULL, NULL) };
	const struct event *events;
	bool past = false;

	write_notes(job);
	trace_seek(job->trace, job->window.from);
	for (size_t count;
	     !past && !ferror(job->out) && (count = trace_read(job->trace, &events));) {
		for (const struct event *event = events; event < events + count; event++) {
			if (!log.inside && event->time >= job->window.from)
				enter_window(&log);
			if ((past = event->time > job->window.to))
				break;
			if (event->resource == job->gil || event->kind == EVENT_BREAK ||
			    event->kind == EVENT_RESUME)
				follow(&log, event);
		}
	}
	move_to(&log, job->window.to);
	drop(&log);
	g_hash_table_destroy(log.waiters);
}
