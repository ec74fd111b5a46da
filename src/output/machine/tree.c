/* A machine and its bind orders as text and as JSON. */
#include "base/text.h"
#include "output/machine/details.h"
#include "output/machine/views.h"
#include "output/text/terminal.h"
#include "topology/facts.h"
#include "topology/parts.h"

static void append_count(GString *text, int count, const char *thing)
{
	if (count)
		g_string_append_printf(text, "%s%d %s%s", text->len ? ", " : "", count, thing,
		                       count == 1 ? "" : "s");
}

char *machine_summary(const struct machine *machine)
{
	GString *text = g_string_new(NULL);

	append_count(text, machine_count(machine, LEVEL_PROCESSOR), "processor");
	append_count(text, machine_count(machine, LEVEL_OUTSIDE_NODE), "node");
	append_count(text, machine_count(machine, LEVEL_CORE), "core");
	append_count(text, machine->topology->size, "CPU");
	return g_string_free(text, FALSE);
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static json_int_t number_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void add_cpus(struct terminal_table *table, const CpuSet *cpus)
{
	g_autofree char *text = cpuset_text(cpus);
	terminal_table_add_cell(table, "%s", *text ? text : "-");
}

static void add_size(struct terminal_table *table, json_int_t bytes)
{
	static const char *const units[] = { "KiB", "MiB", "GiB", "TiB" };
	double size = bytes / 1024.0;
	size_t unit = 0;

	for (; size >= 1000 && unit + 1 < G_N_ELEMENTS(units); unit++)
		size /= 1024;
	if (bytes)
		terminal_table_add_cell(table, "%.3g %s", size, units[unit]);
	else
		terminal_table_add_cell(table, "-");
}

struct tree {
	struct terminal_table *table;
	GHashTable *names[LEVEL_THREAD]; /* of each level's parts, by their lists of CPUs */
	const CpuSet *cpuset;            /* names leave out what lies outside it */
	const CpuSet *allowed;           /* NULL when all are */
};

/* hwloc's numbers are not the kernel's, so each part is shown with the name that --cpus takes. */
static GHashTable *name_parts(const struct machine *machine, hwloc_obj_type_t type)
{
	GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GPtrArray) parts = machine_parts(machine, type);

	/* Backwards, so that a node of CPUs prevails over the GPU memory beside it. */
	for (guint i = parts->len; i--;)
		g_hash_table_insert(names, cpuset_text(parts->pdata[i]), part_name(type, i));
	return names;
}

static void add_name(const struct tree *tree, enum level level, const CpuSet *cpus)
{
	g_autoptr(CpuSet) named = hwloc_bitmap_alloc();

	hwloc_bitmap_and(named, cpus, tree->cpuset);
	g_autofree char *list = cpuset_text(named);
	const char *name = *list ? g_hash_table_lookup(tree->names[level], list) : NULL;
	terminal_table_add_cell(tree->table, "%s", name ?: "-");
}

/* The row that the next ones hang from. */
struct branch {
	const char *stem; /* the lines to their left; NULL at the top */
	const struct treadle_cpu *end;
};

static void add_parts(const struct tree *tree, struct branch parent,
                      const struct treadle_cpu *first, const struct treadle_cpu *end,
                      enum level level)
{
	static const char *const lines[2][4] = { { "|-", "`-", "| ", "  " },
		                                 { "├─", "└─", "│ ", "  " } };
	const char *const *drawn = lines[g_get_charset(NULL)];

	for (const struct treadle_cpu *next; level < LEVEL_THREAD && first < end; first = next) {
		next = cpu_run_end(first, end, level);
		if (cpu_id(first, level) < 0) {
			add_parts(tree, parent, first, next, level + 1);
			continue;
		}

		bool last = next == parent.end;
		g_autofree char *stem =
			parent.stem ? g_strconcat(parent.stem, drawn[2 + last], NULL) : NULL;
		g_autoptr(CpuSet) cpus = hwloc_bitmap_alloc();
		for (const struct treadle_cpu *cpu = first; cpu < next; cpu++)
			hwloc_bitmap_set(cpus, cpu->logical);
		terminal_table_add_cell(tree->table, "%s%s%s %d", parent.stem ?: "",
		                        stem ? drawn[last] : "", level_name(level),
		                        cpu_id(first, level));
		add_cpus(tree->table, cpus);
		add_name(tree, level, cpus);
		if (tree->allowed) {
			hwloc_bitmap_and(cpus, cpus, tree->allowed);
			add_cpus(tree->table, cpus);
		}
		add_parts(tree, (struct branch){ stem ?: "", next }, first, next, level + 1);
	}
}

static void print_parts(FILE *out, const struct machine *machine)
{
	const struct treadle_cpu *cpus = machine->topology->cpus;
	struct terminal_table *table = terminal_table_create(CELLS("<PART", "<CPUS", "<NAME"));
	g_autoptr(GHashTable) nodes = name_parts(machine, HWLOC_OBJ_NUMANODE);
	g_autoptr(GHashTable) packages = name_parts(machine, HWLOC_OBJ_PACKAGE);
	g_autoptr(GHashTable) cores = name_parts(machine, HWLOC_OBJ_CORE);
	struct tree tree = {
		.table = table,
		.names = { nodes, packages, nodes, cores },
		.cpuset = machine->hwloc ? hwloc_topology_get_allowed_cpuset(machine->hwloc)
		                         : machine->allowed,
	};

	for (int i = 0; i < machine->topology->size; i++)
		if (!hwloc_bitmap_isset(machine->allowed, cpus[i].logical))
			tree.allowed = machine->allowed;
	if (tree.allowed)
		terminal_table_add_column(table, "<ALLOWED");
	add_parts(&tree, (struct branch){ 0 }, cpus, cpus + machine->topology->size, 0);
	terminal_table_print_whole(table, out, "\n");
}

static void print_nodes(FILE *out, const struct machine *machine)
{
	json_auto_t *nodes = details_nodes(machine);
	struct terminal_table *table = terminal_table_create(CELLS("NODE", "<CPUS", "MEMORY"));
	json_t *node, *distance;
	size_t i, to;

	json_array_foreach(nodes, i, node)
	{
		g_autofree char *heading =
			g_strdup_printf("%s%lld", i ? "" : "DISTANCE TO ", number_of(node, "node"));
		if (json_array_size(json_object_get(node, "distances")))
			terminal_table_add_column(table, heading);
	}
	json_array_foreach(nodes, i, node)
	{
		const char *cpus = text_of(node, "cpus"), *type = text_of(node, "type");
		terminal_table_add_cell(table, "%lld", number_of(node, "node"));
		terminal_table_add_cell(table, *type ? "%s (%s)" : "%s", *cpus ? cpus : "-", type);
		add_size(table, number_of(node, "memory_bytes"));
		json_array_foreach(json_object_get(node, "distances"), to, distance)
			terminal_table_add_cell(table, json_is_null(distance) ? "-" : "%lld",
		                                json_integer_value(distance));
	}
	terminal_table_print_whole(table, out, "\n");
}

static void print_caches(FILE *out, const struct machine *machine)
{
	const size_t list_width = 54;
	json_auto_t *caches = details_caches(machine);
	struct terminal_table *table =
		terminal_table_create(CELLS("<CACHE", "SIZE", "COUNT", "<SHARED BY"));
	json_t *cache;
	size_t i;

	json_array_foreach(caches, i, cache)
	{
		json_t *groups = json_object_get(cache, "cpus"), *group;
		terminal_table_add_cell(table, "%s", text_of(cache, "name"));
		add_size(table, number_of(cache, "bytes"));
		terminal_table_add_cell(table, "%zu", json_array_size(groups));
		if (!json_is_true(json_object_get(cache, "shared"))) {
			terminal_table_add_cell(table, "one core");
			continue;
		}

		g_autoptr(GString) list = g_string_new(NULL);
		size_t index;
		json_array_foreach(groups, index, group)
			g_string_append_printf(list, "[%s] ", json_string_value(group));
		g_auto(GStrv) lines = text_wrap(list->str, list_width, list_width);
		terminal_table_add_cell(table, "%s", *lines);
		for (char **line = lines + 1; *line; line++)
			terminal_table_add(table, CELLS("", "", "", *line));
	}
	terminal_table_print_whole(table, out, "\n");
}

static void print_kinds(FILE *out, const struct machine *machine)
{
	json_auto_t *kinds = details_kinds(machine);
	struct terminal_table *table =
		terminal_table_create(CELLS("<CORE KIND", "<CPUS", "MAX MHZ"));
	json_t *kind;
	size_t i;

	json_array_foreach(kinds, i, kind)
	{
		terminal_table_add_cell(table, "%s", text_of(kind, "kind"));
		terminal_table_add_cell(table, "%s", text_of(kind, "cpus"));
		terminal_table_add_cell(table, number_of(kind, "max_mhz") ? "%lld" : "-",
		                        number_of(kind, "max_mhz"));
	}
	terminal_table_print_whole(table, out, "\n");
}

void machine_print(FILE *out, const struct machine *machine)
{
	g_autofree char *summary = machine_summary(machine);
	g_autofree char *model = text_printable(details_model(machine) ?: "");

	fprintf(out, "%s%s%s\n", g_strstrip(model), details_model(machine) ? "\n" : "", summary);
	print_parts(out, machine);
	print_nodes(out, machine);
	print_caches(out, machine);
	print_kinds(out, machine);

	g_autoptr(CpuSet) isolated = machine_isolated(machine);
	g_autofree char *list = cpuset_text(isolated);
	if (*list && machine->is_local)
		fprintf(out,
		        "\nIsolated CPUs: %s. A program gets them only by --cpus or --within.\n",
		        list);
}

struct order_row {
	GString *types;
	GArray *order;
};

/* Types that give the same order share a row, which leaves only the real choices. */
static int distinct_orders(const struct machine *machine, const CpuSet *within,
                           struct order_row rows[BIND_TYPE_COUNT])
{
	int count = 0;

	/* Without caches to go round, cs is s again. */
	int last = machine->hwloc ? TREADLE_CACHE_SPREAD : TREADLE_DEFAULT_BIND;
	for (int type = TREADLE_NO_SPREAD; type <= last; type++) {
		g_autoptr(GArray) order = machine_order(machine, type, within);
		int row = 0;
		while (row < count && order->len &&
		       memcmp(rows[row].order->data, order->data, order->len * sizeof(int)) != 0)
			row++;
		if (row == count)
			rows[count++] =
				(struct order_row){ g_string_new(NULL), g_array_ref(order) };
		g_string_append_printf(rows[row].types, "%s ", treadle_bind_type_name(type));
	}
	return count;
}

static void print_order_blocks(FILE *out, const struct order_row *rows, int count, int columns)
{
	const char *corner = "THREAD ";
	int length = rows[0].order->len, highest = length, label = strlen(corner);

	for (int i = 0; i < length; i++)
		highest = MAX(highest, g_array_index(rows[0].order, int, i));
	for (int row = 0; row < count; row++)
		label = MAX(label, (int)rows[row].types->len);
	int width = snprintf(NULL, 0, " %d", highest);
	int across = MAX((columns - label) / width / 4 * 4, 4);

	for (int from = 0; from < length; from += across) {
		for (int row = -1; row < count; row++) {
			fprintf(out, "%s%-*s", row < 0 ? "\n" : "", label,
			        row < 0 ? corner : rows[row].types->str);
			for (int i = from; i < MIN(from + across, length); i++)
				fprintf(out, "%*d", width,
				        row < 0 ? i + 1 : g_array_index(rows[row].order, int, i));
			fputc('\n', out);
		}
	}
}

void machine_print_orders(FILE *out, const struct machine *machine, const CpuSet *within,
                          int columns)
{
	struct order_row rows[BIND_TYPE_COUNT];
	int count = distinct_orders(machine, within, rows);

	fputs("\nThe CPU that each bind type gives to each thread:\n", out);
	print_order_blocks(out, rows, count, columns);
	for (int row = 0; row < count; row++) {
		g_string_free(rows[row].types, TRUE);
		g_array_unref(rows[row].order);
	}
}

static json_t *order_json(const struct machine *machine, enum treadle_bind_type type,
                          const CpuSet *within)
{
	g_autoptr(GArray) order = machine_order(machine, type, within);
	json_t *list = json_array();

	for (guint i = 0; i < order->len; i++)
		json_array_append_new(list, json_integer(g_array_index(order, int, i)));
	return list;
}

json_t *machine_json(const struct machine *machine, const CpuSet *within, const GPtrArray *sets)
{
	json_t *orders = json_object();
	for (int type = TREADLE_NO_SPREAD; type <= TREADLE_DEFAULT_BIND; type++)
		json_object_set_new(orders, treadle_bind_type_name(type),
		                    order_json(machine, type, within));

	g_autofree char *term = treadle_topology_term(machine->topology);
	g_autofree char *model =
		details_model(machine) ? text_printable(details_model(machine)) : NULL;
	json_t *all = json_pack("{ss so ss? so so so}", "cpu_topology", term, "orders", orders,
	                        "model", model, "nodes", details_nodes(machine), "caches",
	                        details_caches(machine), "core_kinds", details_kinds(machine));
	g_autoptr(CpuSet) isolated = machine->is_local ? cpuset_isolated() : hwloc_bitmap_alloc();
	json_object_set_new(all, "isolated", details_cpus(isolated));
	json_object_set_new(all, "cache_spread", order_json(machine, TREADLE_CACHE_SPREAD, within));
	if (sets)
		json_object_set_new(all, "sets", json_array());
	for (guint i = 0; sets && i < sets->len; i++)
		json_array_append_new(json_object_get(all, "sets"), details_cpus(sets->pdata[i]));
	json_object_update_new(all, machine_facts(machine));
	return all;
}
