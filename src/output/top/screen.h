/* The full-screen display of `treadle top`: its keys and its pages. */
#pragma once

#include "output/top/table.h"
#include "topology/load.h"
#include "topology/topology.h"

enum page {
	PAGE_THREADS,
	PAGE_FINDINGS,
	PAGE_OUTPUT,
	PAGE_HELP,
};

struct steady_width {
	int width;
	uint64_t needed_at;
};

/* What the user has chosen to see. */
struct view {
	enum page page;
	struct selection selection; /* its filter is `typed` */
	GString *typed;
	bool typing, paused;
	uint32_t chosen; /* the thread whose stack is shown; 0 for the holder */
	int first_row, page_rows;
	struct steady_width state, line; /* those columns */
	char *message;                   /* shown in place of the keys until one is pressed */
};

/* What there is to show. */
struct scene {
	const struct catalog *catalog;
	const struct top_snapshot *snapshot;
	const struct treadle_topology *topology;
	const struct load_meter *load;
	const char *output; /* the end of what the program printed; NULL when it is not kept */
};

enum action {
	ACTION_NONE, /* no more keys */
	ACTION_DRAW,
	ACTION_PAUSE, /* view.paused has changed */
	ACTION_SAVE,
	ACTION_QUIT,
};

struct screen {
	struct view view;
	FILE *in, *out;
	void *terminal;
};

/* Takes over the terminal, through copies of the descriptors. False when it cannot be driven. */
bool screen_init(struct screen *screen, int in, int out, bool colour,
                 const struct selection *selection);
void screen_deinit(struct screen *screen);

/* Handles one key, if one has been pressed. */
enum action screen_key(struct screen *screen, const struct top_snapshot *snapshot);
void screen_draw(struct view *view, const struct scene *scene);
