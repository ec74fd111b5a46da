/* Reading erl's +sct strings. It accepts exactly what erl accepts. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "topology/topology.h"

struct parser {
	const char *text, *at;
	struct treadle_error *error;
	struct treadle_topology *topology;
	int count; /* of the list just read */
	int list[TOPOLOGY_CPUS_MAX];
	/* By logical id: where that CPU's entry starts, or NULL. */
	const char *entry_of[TOPOLOGY_CPUS_MAX];
};

#define fail_at(parser, where, ...)                                                                \
	topology_fail((parser)->error, EINVAL, (where) - (parser)->text, __VA_ARGS__)

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool read_id(struct parser *parser, int *id)
{
	const char *start = parser->at;

	if (!is_digit(*start))
		return fail_at(parser, start, "'%c' must be followed by an id from 0 to %d",
		               start[-1], TREADLE_ID_MAX);
	for (*id = 0; is_digit(*parser->at); parser->at++)
		if ((*id = *id * 10 + *parser->at - '0') > TREADLE_ID_MAX)
			return fail_at(parser, start, "an id is at most %d", TREADLE_ID_MAX);
	return true;
}

/* Reads the list after the letter at hand. Logical ids are claimed for `entry` as they come. */
static bool read_list(struct parser *parser, const char *entry)
{
	parser->count = 0;
	do {
		const char *start = ++parser->at;
		int id = 0;
		if (!read_id(parser, &id))
			return false;
		int last = id;
		if (*parser->at == '-' && (parser->at++, !read_id(parser, &last)))
			return false;

		for (int step = last < id ? -1 : 1; id != last + step; id += step) {
			if (entry && parser->entry_of[id])
				return fail_at(parser, start,
				               "CPU %d is listed twice; logical ids must be unique",
				               id);
			if (parser->count == TOPOLOGY_CPUS_MAX)
				return fail_at(parser, start, "a list holds at most %d ids",
				               TOPOLOGY_CPUS_MAX);
			if (entry)
				parser->entry_of[id] = entry;
			parser->list[parser->count++] = id;
		}
	} while (*parser->at == ',');
	return true;
}

static bool is_letter(char c, char lower)
{
	return c == lower || c == lower - 'a' + 'A';
}

static bool processor_follows(const char *at)
{
	return is_letter(at[strcspn(at, "pP:")], 'p');
}

static bool refuse_character(struct parser *parser, const char *expected)
{
	char c = *parser->at;

	if (c && strchr(" \t\r\n", c))
		return fail_at(parser, parser->at, "spaces and line breaks are not allowed");
	return fail_at(parser, parser->at, "%s", expected);
}

static bool read_entry(struct parser *parser)
{
	static const struct {
		char letter;
		size_t field;
	} parts[] = {
		{ 't', offsetof(struct treadle_cpu, thread) },
		{ 'c', offsetof(struct treadle_cpu, core) },
		{ 'n', offsetof(struct treadle_cpu, inside_node) },
		{ 'p', offsetof(struct treadle_cpu, processor) },
		{ 'n', offsetof(struct treadle_cpu, outside_node) },
	};

	if (*parser->at != 'L')
		return refuse_character(parser, "an entry starts with a capital L and its CPU "
		                                "numbers, as in L0-3c0-3");
	if (!read_list(parser, parser->at))
		return false;

	/* Logical ids are unique, so they cannot overflow the topology. */
	struct treadle_cpu *cpus = parser->topology->cpus + parser->topology->size;
	int count = parser->count;
	parser->topology->size += count;
	for (int i = 0; i < count; i++)
		cpus[i] = (struct treadle_cpu){ .logical = parser->list[i],
			                        .inside_node = -1,
			                        .outside_node = -1 };

	for (size_t part = 0; part < sizeof(parts) / sizeof(parts[0]); part++) {
		const char *start = parser->at;
		bool inside = parts[part].field == offsetof(struct treadle_cpu, inside_node);
		if (!is_letter(*start, parts[part].letter) || (inside && !processor_follows(start)))
			continue;
		if (!read_list(parser, NULL))
			return false;
		if (parser->count != 1 && parser->count != count)
			return fail_at(
				parser, start,
				"%c has %d ids and L has %d; give one id, or one for each CPU",
				*start, parser->count, count);
		for (int i = 0; i < count; i++)
			*(int *)((char *)&cpus[i] + parts[part].field) =
				parser->list[parser->count == 1 ? 0 : i];
	}

	if (!*parser->at || *parser->at == ':')
		return true;
	if (*parser->at == 'L')
		return fail_at(parser, parser->at, "entries are separated by ':'");
	if (strchr("tcnpTCNP", *parser->at))
		return fail_at(parser, parser->at,
		               "the parts of an entry come once each, as L t c p n or L t c n p");
	return refuse_character(parser, "expected t (thread), c (core), p (processor), n (node) "
	                                "or ':' here");
}

/* The later of the entries that hold two CPUs. */
static const char *later_entry(const struct parser *parser, const struct treadle_cpu *a,
                               const struct treadle_cpu *b)
{
	const char *first = parser->entry_of[a->logical], *second = parser->entry_of[b->logical];
	return first > second ? first : second;
}

static bool check_places(const struct parser *parser)
{
	const struct treadle_cpu *cpus = parser->topology->cpus;

	for (const struct treadle_cpu *b = cpus + 1; b < cpus + parser->topology->size; b++)
		if (cpu_parting(b - 1, b) == LEVEL_COUNT)
			return fail_at(parser, later_entry(parser, b - 1, b),
			               "CPUs %d and %d are both thread %d of core %d of processor "
			               "%d; each CPU needs a place of its own",
			               b[-1].logical, b->logical, b->thread, b->core, b->processor);
	return true;
}

/* Like erl, this lets the first CPU have both kinds of node. */
static bool check_nodes(const struct parser *parser)
{
	const struct treadle_cpu *cpus = parser->topology->cpus;

	for (const struct treadle_cpu *b = cpus + 1; b < cpus + parser->topology->size; b++) {
		const struct treadle_cpu *a = b - 1;
		const char *entry = later_entry(parser, a, b);
		bool has_node = cpu_node(b) >= 0;

		if (has_node != (cpu_node(a) >= 0))
			return fail_at(parser, entry,
			               "CPU %d has a node and CPU %d has none; give every CPU a "
			               "node, or none",
			               (has_node ? b : a)->logical, (has_node ? a : b)->logical);
		if (b->inside_node >= 0 && b->outside_node >= 0)
			return fail_at(parser, parser->entry_of[b->logical],
			               "CPU %d has two nodes; write n before p or after it",
			               b->logical);
		if (a->processor == b->processor && a->outside_node != b->outside_node)
			return fail_at(parser, entry,
			               "processor %d lies in more than one node; for nodes inside "
			               "a processor, write n before p in all its entries",
			               b->processor);
	}
	return true;
}

static bool read_topology(struct parser *parser)
{
	do {
		if (!read_entry(parser))
			return false;
	} while (*parser->at && *++parser->at);

	topology_sort(parser->topology);
	return check_places(parser) && check_nodes(parser);
}

struct treadle_topology *treadle_topology_parse(const char *sct, struct treadle_error *error)
{
	/* Both are sized for the largest machine; only the pages in use are ever touched. */
	struct treadle_topology *topology = topology_create(TOPOLOGY_CPUS_MAX, error);
	struct parser *parser = calloc(1, sizeof(*parser));
	bool parsed = false;

	if (topology && parser) {
		parser->text = parser->at = sct;
		parser->error = error;
		parser->topology = topology;
		parsed = read_topology(parser);
	} else {
		topology_fail(error, ENOMEM, 0, "out of memory");
	}
	free(parser);
	if (parsed)
		return topology;
	treadle_topology_destroy(topology);
	return NULL;
}
