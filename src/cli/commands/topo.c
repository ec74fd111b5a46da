#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/placement.h"
#include "output/machine/sets.h"
#include "output/machine/views.h"
#include "output/text/terminal.h"
#include "topology/parts.h"

static struct {
	char *sct, *input, *format, *order, *cpus, *each, *split;
} given;

static const GOptionEntry options[] = {
	{ "sct", 0, 0, G_OPTION_ARG_FILENAME, &given.sct, "Show this topology, as erl's +sct",
	  "STRING" },
	{ "input", 'i', 0, G_OPTION_ARG_FILENAME, &given.input,
	  "Show the machine saved by 'lstopo FILE.xml'", "FILE" },
	{ "format", 0, 0, G_OPTION_ARG_FILENAME, &given.format,
	  "tree, erlang, sct, json, svg, list, taskset, systemd or omp", "FORMAT" },
	{ "order", 0, 0, G_OPTION_ARG_FILENAME, &given.order,
	  "Print this bind order, or draw it in the SVG", "TYPE" },
	{ "bind", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &given.order, NULL, NULL },
	{ "each", 0, 0, G_OPTION_ARG_FILENAME, &given.each,
	  "Order whole parts: core, l2, l3, node or package", "PART" },
	{ "split", 0, 0, G_OPTION_ARG_FILENAME, &given.split,
	  "Print N disjoint sets of CPUs along the topology", "N" },
	{ "cpus", 0, 0, G_OPTION_ARG_FILENAME, &given.cpus,
	  "Keep only these CPUs, as in 0-3,8 or node:1", "CPUS" },
	{ 0 },
};

static const struct usage usage = {
	.summary = "Shows a machine's processors, nodes, caches and cores, and the order in\n"
		   "which each bind type hands out its CPUs. Divides it among instances.",
	.examples = "  treadle topo\n"
		    "  treadle topo --order db\n"
		    "  treadle topo --split 4 --cpus '~core:0' --format systemd\n"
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
	FORMAT_LIST,
	FORMAT_TASKSET,
	FORMAT_SYSTEMD,
	FORMAT_OMP,
	FORMAT_ORDER,
};

static bool wants_sets(void)
{
	return given.split || given.each;
}

static enum format chosen_format(void)
{
	static const char *const names[] = { "tree", "erlang",  "sct",     "json", "svg",
		                             "list", "taskset", "systemd", "omp" };

	if (!given.format)
		return wants_sets() ? FORMAT_LIST : given.order ? FORMAT_ORDER : FORMAT_TREE;
	const char *name = g_ascii_strcasecmp(given.format, "erl") ? given.format : "erlang";
	for (enum format format = 0; format < G_N_ELEMENTS(names); format++) {
		if (g_ascii_strcasecmp(name, names[format]))
			continue;
		if (given.order && !given.each && (format == FORMAT_ERLANG || format == FORMAT_SCT))
			cli_usage_error(
				"--format %s shows no order\nLeave out --order or --format.", name);
		if (wants_sets() && (format == FORMAT_TREE || format == FORMAT_SCT))
			cli_usage_error("--format %s shows no sets\n"
			                "Use list, taskset, systemd, omp, erlang, json or svg.",
			                name);
		return format;
	}
	cli_usage_error("'%s' is not a format\n"
	                "Use tree, erlang, sct, json, svg, list, taskset, systemd or omp.",
	                given.format);
}

static int chosen_count(void)
{
	guint64 count = 1;

	if (given.split && (given.order || given.each))
		cli_usage_error("--split follows the topology, so it takes no --order or --each");
	if (given.split &&
	    !g_ascii_string_to_unsigned(given.split, 10, 1, BIND_CPUS_MAX, &count, NULL))
		cli_usage_error("--split takes a number of sets from 1 to %d, not '%s'",
		                BIND_CPUS_MAX, given.split);
	return count;
}

/* The places of the order, or else the sets of a split, which is one set if none was asked for. */
static GPtrArray *make_sets(const struct placement *placement, const struct machine *machine,
                            enum format format, const CpuSet *mask, const CpuSet *cpus,
                            GError **error)
{
	int count = chosen_count();

	if (!placement_binds(placement))
		return cpuset_array_new();
	if (given.order || given.each || (!given.split && format < FORMAT_LIST))
		return placement_places(placement, machine, mask, error);

	g_autoptr(CpuSet) usable = machine_cpus(machine);
	hwloc_bitmap_and(usable, usable, cpus);
	/* An order is the whole machine's, but nothing can run outside a saved cpuset. */
	if (!machine->is_local)
		hwloc_bitmap_and(usable, usable, machine->allowed);
	return machine_split(machine, usable, count, error);
}

/* Makes no set for each CPU, which takes memory by the square of their number. */
static int print_order(const struct placement *placement, const struct machine *machine,
                       const CpuSet *mask)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GArray) order = placement_binds(placement)
	                                  ? placement_order(placement, machine, mask, &error)
	                                  : g_array_new(false, false, sizeof(int));

	if (!order)
		return cli_fail(error);
	for (guint i = 0; i < order->len; i++)
		printf(i ? ",%d" : "%d", g_array_index(order, int, i));
	putchar('\n');
	return 0;
}

static void print_topology(const struct machine *machine, const CpuSet *cpus, enum format format)
{
	struct treadle_topology *subset = machine_subset(machine, cpus);
	g_autofree char *text =
		format == FORMAT_SCT ? treadle_topology_sct(subset) : treadle_topology_term(subset);

	if (!text)
		g_error("out of memory");
	puts(text);
	treadle_topology_destroy(subset);
}

static int terminal_columns(void)
{
	struct winsize size;
	return !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col
	                                                               : TERMINAL_COLUMNS;
}

static void draw(const struct placement *placement, const struct machine *machine,
                 const GPtrArray *sets, const CpuSet *cpus)
{
	g_autofree char *title =
		given.split ? g_strdup_printf("%u disjoint sets", sets->len)
		: placement->order
			? g_strdup("an order spelled out")
			: g_strdup_printf("%s: %s", treadle_bind_type_name(placement->type),
	                                  treadle_bind_type_long_name(placement->type));

	machine_draw(stdout, machine, title, sets, cpus);
}

static void print(const struct placement *placement, const struct machine *machine,
                  enum format format, const CpuSet *cpus, const GPtrArray *sets)
{
	if (format == FORMAT_TREE) {
		machine_print(stdout, machine);
		machine_print_orders(stdout, machine, cpus, terminal_columns());
	} else if (format == FORMAT_JSON) {
		json_auto_t *json = machine_json(machine, cpus, wants_sets() ? sets : NULL);
		cli_print_json(json);
	} else if (format == FORMAT_SVG) {
		draw(placement, machine, sets, cpus);
	} else if (format >= FORMAT_LIST) {
		sets_print(stdout, machine, sets, SETS_AS_LISTS + (format - FORMAT_LIST));
	} else if (wants_sets()) {
		sets_print(stdout, machine, sets, SETS_AS_ERL);
	} else {
		/* erl's own topology has the CPUs that it may not use, too. */
		g_autoptr(CpuSet) all = machine_cpus(machine);
		print_topology(machine, given.cpus ? cpus : all, format);
	}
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
	struct placement placement = {
		.sct = given.sct,
		.cpus = given.cpus,
		/* Another machine's CPUs cannot be asked of this kernel. */
		.within = given.sct || given.input ? "all" : NULL,
		.each = placement_parse_each(given.each),
	};
	placement_parse_type(given.order ?: "db", &placement);

	g_autoptr(GError) error = NULL;
	g_autoptr(Machine) machine = machine_create(
		given.sct, given.input, MAX(placement_detail(&placement), DETAIL_CACHES), &error);
	if (!machine)
		return cli_fail(error);
	g_autoptr(CpuSet) mask =
		machine->is_local ? hwloc_bitmap_dup(machine->allowed) : machine_cpus(machine);
	g_autoptr(CpuSet) cpus = placement_cpus(&placement, machine, mask, &error);
	if (cpus && format == FORMAT_ORDER)
		return print_order(&placement, machine, mask);
	g_autoptr(GPtrArray) sets =
		cpus ? make_sets(&placement, machine, format, mask, cpus, &error) : NULL;
	if (!sets)
		return cli_fail(error);

	print(&placement, machine, format, cpus, sets);
	return 0;
}
