#include "capture/probe/destroyed_gils.h"

#include "runtimes/cpython/runtime.h"

enum {
	INTERPRETERS_MAX = 1024,
	/* The list may change while it is read, so one look is not enough. */
	ABSENCES = 2,
};

struct listing {
	int pid, count;
	struct cpy_interpreter interpreters[INTERPRETERS_MAX];
};

static bool is_absent(const struct ring_reader *reader, struct listing *listing)
{
	if (listing->pid != reader->writer.pid) {
		listing->pid = reader->writer.pid;
		struct cpy python =
			stacks_reader(reader->context->stacks, listing->pid, reader->layout);
		listing->count = cpy_interpreters(&python, reader->header->runtime,
		                                  listing->interpreters, INTERPRETERS_MAX);
	}
	for (int i = 0; i < listing->count; i++)
		if (listing->interpreters[i].gil == reader->header->gil)
			return false;
	return listing->count > 0;
}

void end_destroyed_gils(struct ring_reader *const *readers, size_t count)
{
	struct listing listing;

	listing.pid = listing.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct ring_reader *reader = readers[i];
		/* An interpreter points to its GIL by the time that a thread has taken it. */
		if (!reader->header->subinterpreter || !reader->layout || !reader->thread)
			continue;
		reader->absences = is_absent(reader, &listing) ? reader->absences + 1 : 0;
		if (reader->absences >= ABSENCES)
			ring_reader_end(reader);
	}
}
