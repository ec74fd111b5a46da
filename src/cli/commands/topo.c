#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/placement.h"
#include "output/machine/views.h"
#include "output/text/terminal.h"

static struct {
	char *sct, *input, *format, *order, *cpus;
} given;

static const GOptionEntry options[] = {
	{ "sct", 0, 0, G_OPTION_ARG_FILENAME, &given.sct, "Show this topology, as erl's +sct",
	  "STRING" },
	{ "input", 'i', 0, G_OPTION_ARG_FILENAME, &given.input,
	  "Show the machine saved by 'lstopo FILE.xml'", "FILE" },
	{ "format", 0, 0, G_OPTION_ARG_FILENAME, &given.format, "tree, erlang, sct, json or svg",
	  "FORMAT" },
	{ "order", 0, 0, G_OPTION_ARG_FILENAME, &given.order,
	  "Print this bind order, or draw it in the SVG", "TYPE" },
	{ "bind", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &given.order, NULL, NULL },
	{ "cpus", 0, 0, G_OPTION_ARG_FILENAME, &given.cpus, "Keep only these CPUs in the orders",
	  "LIST" },
	{ 0 },
};

static const struct usage usage = {
	.summary = "Shows a machine's processors, nodes, caches and cores, and the order in\n"
		   "which each bind type hands out its CPUs.",
	.examples = "  treadle topo\n"
		    "  treadle topo --order db\n"
		    "  treadle topo --input server.xml --format sct\n"
		    "  treadle topo --sct L0-3c0-3p0:L4-7c0-3p1 --order ps --format svg > ps.svg",
	.options = { options },
};

enum format {
	FORMAT_TREE,
	FORMAT_ERLANG,
	FORMAT_SCT,
	FORMAT_JSON,
	FORMAT_SVG,
	FORMAT_ORDER,
};

static enum format chosen_format(void)
{
	static const char *const names[] = { "tree", "erlang", "sct", "json", "svg" };

	if (!given.format)
		return given.order ? FORMAT_ORDER : FORMAT_TREE;
	for (enum format format = 0; format < G_N_ELEMENTS(names); format++) {
		if (g_ascii_strcasecmp(given.format, names[format]))
			continue;
		if (given.order && (format == FORMAT_ERLANG || format == FORMAT_SCT))
			cli_usage_error(
				"--format %s shows no order\nLeave out --order or --format.",
				names[format]);
		return format;
	}
	cli_usage_error("'%s' is not a format\nUse tree, erlang, sct, json or svg.", given.format);
}

static void print_order(const struct machine *machine, enum treadle_bind_type type,
                        const CpuSet *within)
{
	g_autoptr(GArray) order = machine_order(machine, type, within);

	for (guint i = 0; i < order->len; i++)
		printf(i ? ",%d" : "%d", g_array_index(order, int, i));
	putchar('\n');
}

static void print_and_free(char *text)
{
	if (!text)
		g_error("out of memory");
	puts(text);
	free(text);
}

static int terminal_columns(void)
{
	struct winsize size;
	return !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col
	                                                               : TERMINAL_COLUMNS;
}

int command_topo(int argc, char **argv)
{
	g_auto(GStrv) operands = cli_parse(&usage, argc, argv);
	if (operands[0])
		cli_usage_error(
			"unexpected '%s'\nA file goes after --input, a topology after --sct.",
			operands[0]);
	if (given.sct && given.input)
		cli_usage_error("give --sct or --input, not both");
	enum format format = chosen_format();
	enum treadle_bind_type type = placement_parse_type(given.order ?: "db");
	g_autoptr(CpuSet) within = placement_parse_cpus(given.cpus) ?: hwloc_bitmap_alloc_full();

	g_autoptr(GError) error = NULL;
	g_autoptr(Machine) machine = machine_create(
		given.sct, given.input, format == FORMAT_TREE || format == FORMAT_JSON, &error);
	if (!machine)
		return cli_fail(error);
	if (machine->is_local)
		hwloc_bitmap_and(within, within, machine->allowed);

	switch (format) {
	case FORMAT_TREE:
		machine_print(stdout, machine);
		machine_print_orders(stdout, machine, within, terminal_columns());
		break;
	case FORMAT_ERLANG:
		print_and_free(treadle_topology_term(machine->topology));
		break;
	case FORMAT_SCT:
		print_and_free(treadle_topology_sct(machine->topology));
		break;
	case FORMAT_JSON: {
		json_auto_t *json = machine_json(machine, within);
		cli_print_json(json);
		break;
	}
	case FORMAT_SVG:
		machine_draw(stdout, machine, type, within);
		break;
	case FORMAT_ORDER:
		print_order(machine, type, within);
		break;
	}
	return 0;
}
