/* A topology as text that erl reads (+sct) or prints (cpu_topology). */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "topology/topology.h"

typedef void printer(FILE *out, const struct treadle_cpu *first, const struct treadle_cpu *end);

static char *print_to_string(printer *print, const struct treadle_cpu *cpus, int count)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		return NULL;
	print(out, cpus, cpus + count);
	bool failed = ferror(out);
	if (!fclose(out) && !failed)
		return text;
	free(text);
	return NULL;
}

static bool term_omits(const struct treadle_cpu *first, const struct treadle_cpu *end,
                       enum level level)
{
	bool shown_alone = level == LEVEL_PROCESSOR || level == LEVEL_INSIDE_NODE;
	return cpu_run_end(first, end, level) == end && (!shown_alone || cpu_id(first, level) < 0);
}

static void print_below(FILE *out, const struct treadle_cpu *first, const struct treadle_cpu *end,
                        enum level level);

static void print_members(FILE *out, const struct treadle_cpu *first, const struct treadle_cpu *end,
                          enum level level)
{
	for (const struct treadle_cpu *next; first < end; first = next) {
		next = cpu_run_end(first, end, level);
		if (cpu_id(first, level) < 0) {
			/* Processors with no outside node sit beside the nodes. */
			print_members(out, first, next, level + 1);
		} else {
			fprintf(out, "{%s,", level_name(level));
			print_below(out, first, next, level + 1);
			fputc('}', out);
		}
		if (next < end)
			fputc(',', out);
	}
}

static void print_below(FILE *out, const struct treadle_cpu *first, const struct treadle_cpu *end,
                        enum level level)
{
	while (level < LEVEL_COUNT && term_omits(first, end, level))
		level++;
	if (level == LEVEL_COUNT) {
		fprintf(out, "{logical,%d}", first->logical);
		return;
	}
	fputc('[', out);
	print_members(out, first, end, level);
	fputc(']', out);
}

static void print_term(FILE *out, const struct treadle_cpu *first, const struct treadle_cpu *end)
{
	print_below(out, first, end, 0);
}

char *treadle_topology_term(const struct treadle_topology *topology)
{
	return print_to_string(print_term, topology->cpus, topology->size);
}

/* An entry holds the CPUs of one processor and node that have the same thread id. */
static int compare_entry(const struct treadle_cpu *a, const struct treadle_cpu *b)
{
	return a->processor - b->processor       ?:
	       a->outside_node - b->outside_node ?:
	       a->inside_node - b->inside_node   ?:
	                                           a->thread - b->thread;
}

static int compare_for_sct(const void *left, const void *right)
{
	const struct treadle_cpu *a = left, *b = right;
	return compare_entry(a, b) ?: a->core - b->core;
}

static int listed_id(const struct treadle_cpu *cpu, char letter)
{
	return letter == 'L' ? cpu->logical : cpu->core;
}

static void print_list(FILE *out, char letter, const struct treadle_cpu *first,
                       const struct treadle_cpu *end)
{
	for (const struct treadle_cpu *cpu = first; cpu < end;) {
		int start = listed_id(cpu, letter), last = start;
		fprintf(out, "%c%d", cpu == first ? letter : ',', start);
		cpu++;
		int step = cpu < end && listed_id(cpu, letter) < start ? -1 : 1;
		for (; cpu < end && listed_id(cpu, letter) == last + step; cpu++)
			last += step;
		if (last != start)
			fprintf(out, "-%d", last);
	}
}

static void print_sct(FILE *out, const struct treadle_cpu *first, const struct treadle_cpu *end)
{
	bool has_threads = false;
	for (const struct treadle_cpu *cpu = first; cpu < end; cpu++)
		has_threads |= cpu->thread != 0;

	for (const struct treadle_cpu *next = first; first < end; first = next) {
		while (next < end && !compare_entry(first, next))
			next++;
		print_list(out, 'L', first, next);
		if (has_threads)
			fprintf(out, "t%d", first->thread);
		print_list(out, 'c', first, next);
		if (first->inside_node >= 0)
			fprintf(out, "N%d", first->inside_node);
		fprintf(out, "p%d", first->processor);
		if (first->outside_node >= 0)
			fprintf(out, "N%d", first->outside_node);
		if (next < end)
			fputc(':', out);
	}
}

char *treadle_topology_sct(const struct treadle_topology *topology)
{
	size_t bytes = topology->size * sizeof(topology->cpus[0]);
	struct treadle_cpu *cpus = malloc(bytes);

	if (!cpus)
		return NULL;
	memcpy(cpus, topology->cpus, bytes);
	qsort(cpus, topology->size, sizeof(*cpus), compare_for_sct);
	char *text = print_to_string(print_sct, cpus, topology->size);
	free(cpus);
	return text;
}
