/* Any text either is refused or becomes a trace whose takes and drops alternate in order. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trace/reader.h"

static void check(struct trace *trace)
{
	const struct event *events;
	uint64_t now = 0;
	uint32_t holder = 0;

	for (size_t count; (count = trace_read(trace, &events));) {
		for (const struct event *event = events; event < events + count; event++) {
			if (event->time < now || (event->kind == EVENT_TAKE && holder) ||
			    (event->kind == EVENT_DROP && event->thread != holder))
				abort();
			now = event->time;
			if (event->kind == EVENT_TAKE)
				holder = event->thread;
			else if (event->kind == EVENT_DROP || event->kind == EVENT_LOST)
				holder = 0;
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("log", MFD_CLOEXEC);
	if (write(fd, data, size) != (ssize_t)size)
		abort();

	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autoptr(trace_t) trace = trace_open(path, NULL);
	if (trace && trace_info(trace)->ticks_only)
		check(trace);
	close(fd);
	return 0;
}
