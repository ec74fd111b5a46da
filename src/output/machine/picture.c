/* A machine as nested boxes in SVG, with a bind order or the numbers of sets written on its CPUs.
 */
#include "output/machine/views.h"

enum {
	MARGIN = 16,
	HEADING = 62,
	CELL_WIDTH = 52,
	CELL_HEIGHT = 42,
	LABEL_HEIGHT = 20,
	WIDTH_MIN = 540,
	WIDTH_MAX = 1160,
};

struct picture {
	FILE *out;
	int *turn; /* by logical id: the place in the order from 1, or 0 */
	int turns;
	bool has_sets; /* a turn is several CPUs */
	const CpuSet *within;
};

struct box {
	int width, height;
};

struct part {
	const struct treadle_cpu *first, *end;
	enum level level;
};

static const struct {
	int padding;
	const char *class;
} looks[] = { { 8, "node" }, { 8, "processor" }, { 8, "node" }, { 3, "core" } };

static void draw_cpu(const struct picture *picture, int logical, int x, int y)
{
	static const int early[] = { 8, 62, 128 }, late[] = { 222, 236, 250 };
	int turn = picture->turn[logical], rgb[] = { 255, 255, 255 };
	double share = picture->turns > 1 ? (turn - 1.0) / (picture->turns - 1) : 0;
	/* Neighbouring sets must look different, so they go from dark to light and back. */
	if (picture->has_sets)
		share = turn % 2 ? share / 4 : 0.6 + share * 0.4;
	bool struck = picture->within && !hwloc_bitmap_isset(picture->within, logical);

	for (int i = 0; turn && i < 3; i++)
		rgb[i] = early[i] + (late[i] - early[i]) * share;
	fprintf(picture->out,
	        "<g transform='translate(%d %d)' text-anchor='middle' fill='%s'>"
	        "<rect width='%d' height='%d' rx='3' fill='#%02x%02x%02x'%s/>",
	        x, y,
	        struck                 ? "#767676"
	        : turn && share < 0.35 ? "#fff"
	                               : "#111",
	        CELL_WIDTH, CELL_HEIGHT, rgb[0], rgb[1], rgb[2], struck ? " class='struck'" : "");
	fprintf(picture->out, "<text x='%d' y='20' class='turn'>", CELL_WIDTH / 2);
	fprintf(picture->out, turn ? "%d" : "-", turn);
	fprintf(picture->out, "</text><text x='%d' y='35' class='cpu'>CPU %d</text></g>\n",
	        CELL_WIDTH / 2, logical);
}

/* Rows of equal length look like the machine; a ragged last row would suggest a fault in it. */
static int count_across(int count, int fitting)
{
	int rows = MAX((count + fitting - 1) / fitting, 1);
	return (count + rows - 1) / rows;
}

static struct box lay_out(const struct picture *picture, struct part part, int room, int x, int y);

static bool is_absent(struct part part)
{
	return cpu_id(part.first, part.level) < 0;
}

/* Lays out the members that `all` has at its level. With no picture it only measures them. */
static struct box lay_out_members(const struct picture *picture, struct part all, int room, int x,
                                  int y)
{
	int gap = all.level == LEVEL_THREAD ? 2 : all.level == LEVEL_CORE ? 4 : 8;
	int count = 0, widest = 0;
	struct part part = { .level = all.level };

	for (part.first = all.first; part.first < all.end; part.first = part.end, count++) {
		part.end = cpu_run_end(part.first, all.end, all.level);
		struct box box = lay_out(NULL, part, room, 0, 0);
		widest = MAX(widest, box.width);
	}
	/* The threads of a core stand in columns of up to four. */
	int across = all.level == LEVEL_THREAD ? MIN((count + 3) / 4, 16)
	                                       : count_across(count, MAX(room / (widest + gap), 1));

	struct box whole = { 0 };
	int column = 0, left = 0, top = 0;
	for (part.first = all.first; part.first < all.end; part.first = part.end, column++) {
		part.end = cpu_run_end(part.first, all.end, all.level);
		if (column == across) {
			column = left = 0;
			top = whole.height + gap;
		}
		struct box box = lay_out(picture, part, room, x + left, y + top);
		whole.width = MAX(whole.width, left + box.width);
		whole.height = MAX(whole.height, top + box.height);
		left += box.width + gap;
	}
	return whole;
}

static struct box lay_out(const struct picture *picture, struct part part, int room, int x, int y)
{
	if (part.level == LEVEL_THREAD) {
		if (picture)
			draw_cpu(picture, part.first->logical, x, y);
		return (struct box){ CELL_WIDTH, CELL_HEIGHT };
	}
	struct part members = { part.first, part.end, part.level + 1 };
	if (is_absent(part))
		return lay_out_members(picture, members, room, x, y);

	int padding = looks[part.level].padding, inner = room - 2 * padding;
	int label = part.level == LEVEL_CORE ? LABEL_HEIGHT - 2 : LABEL_HEIGHT + 4;
	struct box box = lay_out_members(NULL, members, inner, 0, 0);
	box.width = MAX(box.width, part.level == LEVEL_CORE ? 0 : 2 * CELL_WIDTH) + 2 * padding;
	box.height += label + padding;
	if (picture) {
		const char *class = looks[part.level].class;
		fprintf(picture->out,
		        "<rect x='%d' y='%d' width='%d' height='%d' rx='5' class='%s'/>"
		        "<text x='%d' y='%d' class='%s-name'>%s %d</text>\n",
		        x, y, box.width, box.height, class, x + padding + 1, y + label - 6, class,
		        level_name(part.level), cpu_id(part.first, part.level));
		lay_out_members(picture, members, inner, x + padding, y + label);
	}
	return box;
}

static const char style[] = "text{font-family:system-ui,'DejaVu Sans',sans-serif}"
			    ".title{font-size:17px;font-weight:600;fill:#111}"
			    ".note{font-size:12px;fill:#444}"
			    ".node{fill:#fdf6e7;stroke:#d9c28f}"
			    ".processor{fill:#eef0f3;stroke:#aab1bb}"
			    ".core{fill:#fff;stroke:#cdd2d9}"
			    ".node-name,.processor-name{font-size:12px;fill:#333}"
			    ".core-name{font-size:10px;fill:#555}"
			    ".turn{font-size:17px;font-weight:600}.cpu{font-size:10px}"
			    ".struck{stroke:#999;stroke-dasharray:3 2}";

void machine_draw(FILE *out, const struct machine *machine, const char *title,
                  const GPtrArray *sets, const CpuSet *within)
{
	int *turn = g_new0(int, TOPOLOGY_CPUS_MAX), marked = 0;
	for (guint i = 0; i < sets->len; i++)
		for (int cpu = -1; (cpu = hwloc_bitmap_next(sets->pdata[i], cpu)) >= 0; marked++)
			turn[cpu] = i + 1;
	struct picture picture = { out, turn, sets->len, marked > (int)sets->len, within };

	const struct treadle_cpu *cpus = machine->topology->cpus;
	struct part all = { cpus, cpus + machine->topology->size, LEVEL_OUTSIDE_NODE };
	struct box box = lay_out_members(NULL, all, WIDTH_MAX, 0, 0);
	int width = MAX(box.width, WIDTH_MIN) + 2 * MARGIN;
	int height = HEADING + box.height + 2 * MARGIN;
	g_autofree char *summary = machine_summary(machine);
	bool some_struck = sets->len && hwloc_bitmap_weight(within) < machine->topology->size;

	fprintf(out,
	        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
	        "viewBox='0 0 %d %d'>\n<style>%s</style>\n"
	        "<rect width='100%%' height='100%%' fill='#fff'/>\n",
	        width, height, width, height, style);
	fprintf(out, "<text x='%d' y='30' class='title'>%s</text>\n", MARGIN, title);
	fprintf(out, "<text x='%d' y='50' class='note'>%s</text>\n", MARGIN, summary);
	fprintf(out, "<text x='%d' y='66' class='note'>%s%s</text>\n", MARGIN,
	        picture.has_sets ? "Set 1 is the CPUs marked 1, and so on."
	        : sets->len      ? "Thread 1 gets the CPU marked 1, and so on."
	                         : "No thread is bound.",
	        some_struck ? " Dashed CPUs are not allowed." : "");
	lay_out_members(&picture, all, WIDTH_MAX, MARGIN, HEADING + MARGIN);
	fputs("</svg>\n", out);
	g_free(turn);
}
