/*
 * usage: synthesize EVENTS THREADS OUT [states]
 * Writes a seeded trace of a crowded GIL: short holds, waits, retakes, and a rare 40 ms stall. With
 * "states", threads that have dropped it also wait for locks, a socket, a future and timers.
 */
#include <stdlib.h>

#include "base/outfile.h"
#include "base/units.h"
#include "trace/writer.h"

enum {
	BATCH = 4096,
	STACKS = 64,
	WAITERS_MAX = 8,
	STALL_EVERY = 500000,
	GIL = 1,
	BLOCKED_MAX = 64,
};

struct model {
	struct encoder *encoder;
	GRand *random;
	uint64_t time, written;
	uint32_t threads, stacks[STACKS];
	GQueue waiters;
	bool *waits;
	GQueue blocked;       /* threads, the longest blocked first */
	uint32_t *blocked_on; /* by thread */
	bool has_states;
	size_t count;
	struct event batch[BATCH];
};

static void flush(struct model *model)
{
	encoder_add(model->encoder, model->batch, model->count);
	model->count = 0;
}

static void put_about(struct model *model, uint32_t resource, int kind, uint32_t thread,
                      uint64_t value)
{
	model->batch[model->count++] = (struct event){ model->time, value, thread, resource, kind };
	model->written++;
	if (model->count == BATCH)
		flush(model);
}

static void put(struct model *model, int kind, uint32_t thread, uint64_t value)
{
	put_about(model, GIL, kind, thread, value);
}

static uint32_t below(struct model *model, uint32_t limit)
{
	return g_rand_int_range(model->random, 0, limit);
}

/* They follow the GIL in the catalog. */
static const struct resource_entry awaited[] = {
	{ 1, .kind = RESOURCE_LOCK, .type = "Lock", .name = "cache" },
	{ 1, .kind = RESOURCE_LOCK, .type = "RLock", .name = "log" },
	{ 1, .kind = RESOURCE_SOCKET, .type = "TCP", .name = "database" },
	{ 1, .kind = RESOURCE_FUTURE, .type = "Future" },
	{ 1, .kind = RESOURCE_SLEEP },
};

static void define(struct model *model, struct catalog *catalog)
{
	uint32_t process = catalog_add(catalog, TABLE_PROCESS,
	                               &(struct process_entry){ 1000, 1, .name = "python3" });

	catalog_add(catalog, TABLE_RESOURCE,
	            &(struct resource_entry){ process, .python = "3.12.0" });
	for (size_t i = 0; model->has_states && i < G_N_ELEMENTS(awaited); i++)
		catalog_add(catalog, TABLE_RESOURCE, &awaited[i]);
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

static void block(struct model *model, uint32_t thread)
{
	uint32_t resource = GIL + 1 + below(model, G_N_ELEMENTS(awaited));

	put_about(model, resource, EVENT_WAIT, thread, model->stacks[below(model, STACKS)]);
	model->blocked_on[thread] = resource;
	g_queue_push_tail(&model->blocked, GUINT_TO_POINTER(thread));
}

static void unblock(struct model *model, uint32_t waker)
{
	uint32_t thread = GPOINTER_TO_UINT(g_queue_pop_head(&model->blocked));
	uint32_t resource = model->blocked_on[thread];

	if (resource_traits(awaited[resource - GIL - 1].kind)->shape == SHAPE_OUTSIDE)
		waker = 0;
	else
		put_about(model, resource, EVENT_WAKE, waker, model->stacks[waker % STACKS]);
	put_about(model, resource, EVENT_WOKEN, thread, waker);
	model->blocked_on[thread] = 0;
}

static void hold(struct model *model, uint32_t holder, bool stalls)
{
	uint32_t arrival = 1 + below(model, model->threads);

	model->time += 100 + below(model, 2000);
	if (arrival != holder && !model->waits[arrival] && !model->blocked_on[arrival] &&
	    model->waiters.length < WAITERS_MAX && (stalls || !below(model, 3))) {
		put(model, EVENT_WAIT, arrival, 0);
		model->waits[arrival] = true;
		g_queue_push_tail(&model->waiters, GUINT_TO_POINTER(arrival));
	}
	model->time += stalls ? 40 * NS_PER_MS : 100 + below(model, 8000);
	if (model->waiters.length && (stalls || !below(model, 3)))
		put(model, EVENT_HOLD_STACK, holder,
		    model->stacks[stalls ? STACKS - 1 : below(model, STACKS - 1)]);
	if (model->blocked.length > MIN(model->threads / 3, BLOCKED_MAX))
		unblock(model, holder);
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
		if (model->has_states && !below(model, 4))
			block(model, holder);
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

	if (argc < 4 || argc > 5 || atoi(argv[2]) < 1) {
		fputs("usage: synthesize EVENTS THREADS OUT [states]\n", stderr);
		return 2;
	}
	FILE *file = outfile_open(argv[3], true, &error);
	if (file) {
		struct catalog *catalog = catalog_create();
		model.threads = atoi(argv[2]);
		model.waits = g_new0(bool, model.threads + 1);
		model.blocked_on = g_new0(uint32_t, model.threads + 1);
		model.has_states = argc == 5;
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
