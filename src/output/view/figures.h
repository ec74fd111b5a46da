/* What the viewer's panels show, for the whole trace or a range of it. */
#pragma once

#include "output/view/flames.h"
#include "output/view/instance.h"

/* What is gathered beside an analysis. */
struct gathered {
	struct zoom *zoom;
	struct flames *flames;
	/* The longest waits for another thread, the GIL's aside; longest first. */
	struct span longest[STALLS_KEPT];
	GArray *deadlocks; /* of SPAN_DEADLOCK */
};

/* Takes over the zoom. Returns the options for the analysis that is to feed it. */
struct analysis_options gathered_init(struct gathered *gathered, struct zoom *zoom);
void gathered_deinit(struct gathered *gathered);

/* {lane's name: [time, spans, longest]} for the lanes that a row uses. */
json_t *totals_json(const struct zoom_row *row);

/* The figures of `report`, with the ids that tie them to the timeline. */
json_t *figures_json(const struct analysis *analysis, const struct gathered *gathered,
                     struct names *names);

/* Analyses a range, as `report --from --to` does. The figures have each thread's totals too. */
json_t *figures_of_range(struct trace *trace, struct window window, struct names *names);
