#include <treadle/treadle.h>

#include "wire/mark.h"

/* The probe gets ready at the first call, and threads that came meanwhile would lose a span. */
static __attribute__((constructor)) void prepare(void)
{
	mark_hook *probe = mark_find_probe();

	if (probe)
		probe(&(struct mark){ .action = MARK_ASK });
}

void treadle_span_begin(struct treadle_span *span, const char *name)
{
	mark_hook *probe = mark_find_probe();

	span->recorded =
		probe && name && probe(&(struct mark){ MARK_BEGIN, span, name, NULL, false });
}

void treadle_span_end(struct treadle_span *span)
{
	mark_hook *probe = mark_find_probe();

	if (probe && span->recorded)
		probe(&(struct mark){ MARK_END, span, NULL, NULL, false });
	span->recorded = 0;
}
