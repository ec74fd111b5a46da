/*
 * usage: synthesize EVENTS THREADS OUT
 * Writes a seeded trace of a crowded GIL: short holds, waits, retakes, and a rare 40 ms stall.
 */
#include <stdlib.h>

#include "base/outfile.h"
#include "base/units.h"
#include "trace/writer.h"

enum {
	BATCH = 4096,
	STACKS = 64,
	WAITERS_MAX = 8,
	STALL_EVERY = 500000
};

struct model {
	struct encoder *encoder;
	GRand *random;
	uint64_t time, written;
	uint32_t threads, stacks[STACKS];
	GQueue waiters;
	bool *waits;
	size_t count;
	struct event batch[BATCH];
};

static void flush(struct model *model)
{
	encoder_add(model->encoder, model->batch, model->count);
	model->count = 0;
}

static void put(struct model *model, int kind, uint32_t thread, uint64_t value)
{
	model->batch[model->count++] = (struct event){ model->time, value, thread, 1, kind };
	model->written++;
	if (model->count == BATCH)
		flush(model);
}

static uint32_t below(struct model *model, uint32_t limit)
{
	return g_rand_int_range(model->random, 0, limit);
}

static void define(struct model *model, struct catalog *catalog)
{
	uint32_t process = catalog_add(catalog, TABLE_PROCESS,
	                               &(struct process_entry){ 1000, 1, .name = "python3" });

	catalog_add(catalog, TABLE_RESOURCE,
	            &(struct resource_entry){ process, .python = "3.12.0" });
	for (uint32_t i = 0; i < model->threads; i++) {
		g_autofree char *name = g_strdup_printf("worker-%u", i);
		catalog_add(catalog, TABLE_THREAD,
		            &(struct thread_entry){ process, 1000 + i, name, NULL });
	}
	for (int i = 0; i < STACKS; i++) {
		g_autofree char *name = g_strdup_printf("step_%d", i);
		struct frame_entry frame = { 10 + i, FRAME_USER, "/srv/app.py", name, "work()" };
		struct stack_entry stack = { i ? model->stacks[(i - 1) / 3] : 0,
			                     catalog_intern(catalog, TABLE_FRAME, &frame) };
		model->stacks[i] = catalog_intern(catalog, TABLE_STACK, &stack);
	}
	json_object_set_new(catalog_facts(catalog), "command", json_string("synthetic"));
}

static void hold(struct model *model, uint32_t holder, bool stalls)
{
	uint32_t arrival = 1 + below(model, model->threads);

	model->time += 100 + below(model, 2000);
	if (arrival != holder && !model->waits[arrival] && model->waiters.length < WAITERS_MAX &&
	    (stalls || !below(model, 3))) {
		put(model, EVENT_WAIT, arrival, 0);
		model->waits[arrival] = true;
		g_queue_push_tail(&model->waiters, GUINT_TO_POINTER(arrival));
	}
	model->time += stalls ? 40 * NS_PER_MS : 100 + below(model, 8000);
	if (model->waiters.length && (stalls || !below(model, 3)))
		put(model, EVENT_HOLD_STACK, holder,
		    model->stacks[stalls ? STACKS - 1 : below(model, STACKS - 1)]);
	put(model, EVENT_DROP, holder, stalls);
	model->time += 100 + below(model, 1500);
}

static void play(struct model *model, uint64_t events)
{
	uint32_t holder = 1;

	put(model, EVENT_INTERVAL, 0, 5000);
	put(model, EVENT_TAKE, holder, take_value(true, -1, 1));
	for (uint64_t turn = 1;; turn++) {
		hold(model, holder, turn % STALL_EVERY == STALL_EVERY / 100);
		if (model->written >= events)
			break;
		if (!model->waiters.length || below(model, 2)) {
			put(model, EVENT_TAKE, holder, 0);
			continue;
		}
		holder = GPOINTER_TO_UINT(g_queue_pop_head(&model->waiters));
		model->waits[holder] = false;
		put(model, EVENT_WAIT_STACK, holder, model->stacks[holder % STACKS]);
		put(model, EVENT_TAKE, holder, take_value(true, holder % 2, 1));
	}
	put(model, EVENT_RESOURCE_END, 0, 0);
	flush(model);
}

int main(int argc, char **argv)
{
	static struct model model;
	g_autoptr(GError) error = NULL;

	if (argc != 4 || atoi(argv[2]) < 1) {
		fputs("usage: synthesize EVENTS THREADS OUT\n", stderr);
		return 2;
	}
	FILE *file = outfile_open(argv[3], true, &error);
	if (file) {
		struct catalog *catalog = catalog_create();
		model.threads = atoi(argv[2]);
		model.waits = g_new0(bool, model.threads + 1);
		model.random = g_rand_new_with_seed(1);
		define(&model, catalog);

		struct writer *writer = writer_create(file, argv[3], catalog);
		model.encoder = encoder_create(writer_add, writer);
		play(&model, strtod(argv[1], NULL));
		encoder_flush(model.encoder, model.time);
		writer_finish(writer, &error);
		catalog_destroy(catalog);
	}
	if (error)
		fprintf(stderr, "%s\n", error->message);
	return error != NULL;
}
