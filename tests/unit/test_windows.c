/*
 * A seeded property: however a trace with locks, I/O, switch records and gaps is cut into windows,
 * each thread's states add up to what brute force finds beside the stream.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>

#include "analysis/analysis.h"
#include "trace/writer.h"

enum {
	THREADS = 5,
	EVENTS = 2000,
	SEEDS = 40,
	GIL = 1, /* resource ids */
	RESOURCES = 5,
};

static const enum resource_kind kinds[RESOURCES + 1] = {
	[GIL] = RESOURCE_GIL, RESOURCE_LOCK, RESOURCE_MUTEX, RESOURCE_SOCKET, RESOURCE_EVENT
};

struct world {
	GRand *random;
	struct encoder *encoder;
	uint64_t time;
	bool in_gap;
	struct {
		uint32_t blocked_on;
		bool wants_gil;
		enum event_kind cpu;
		uint64_t ns[STATE_COUNT], gil_ns;
	} threads[THREADS + 1];
	uint64_t blocked_ns, gap_ns;
};

static void emit(struct world *world, uint32_t thread, uint32_t resource, enum event_kind kind)
{
	encoder_add(world->encoder, &(struct event){ world->time, 0, thread, resource, kind }, 1);
}

static void pass_time(struct world *world, uint64_t step)
{
	for (int id = 1; id <= THREADS; id++) {
		typeof(&world->threads[0]) thread = &world->threads[id];
		enum thread_state state =
			thread->blocked_on  ? resource_traits(kinds[thread->blocked_on])->state
			: thread->wants_gil ? STATE_GIL
			: thread->cpu == EVENT_RUN     ? STATE_RUNNING
			: thread->cpu == EVENT_PREEMPT ? STATE_RUNNABLE
						       : STATE_UNKNOWN;

		thread->ns[state] += step;
		thread->gil_ns += thread->wants_gil * step;
		world->blocked_ns += !!thread->blocked_on * step;
	}
	world->gap_ns += world->in_gap * step;
	world->time += step;
}

static void lose_events(struct world *world, bool switches)
{
	for (int id = 1; id <= THREADS; id++) {
		world->threads[id].cpu = switches ? 0 : world->threads[id].cpu;
		world->threads[id].wants_gil &= switches;
	}
	emit(world, 0, switches ? 0 : GIL,
	     switches        ? EVENT_SWITCHES_LOST
	     : world->in_gap ? EVENT_FOUND
	                     : EVENT_LOST);
	world->in_gap ^= !switches;
}

static void act(struct world *world, uint32_t id)
{
	typeof(&world->threads[0]) thread = &world->threads[id];
	int choice = g_rand_int_range(world->random, 0, 100);

	if (choice < 2) {
		lose_events(world, choice);
	} else if (choice < 30) {
		emit(world, id, 0, thread->cpu = EVENT_RUN + choice % 3);
	} else if (choice < 60 && !world->in_gap) {
		emit(world, id, GIL, thread->wants_gil ? EVENT_ABANDON : EVENT_WAIT);
		thread->wants_gil ^= true;
	} else if (thread->blocked_on) {
		emit(world, 1 + id % THREADS, thread->blocked_on, EVENT_WAKE);
		emit(world, id, thread->blocked_on, choice % 4 ? EVENT_WOKEN : EVENT_ABANDON);
		thread->blocked_on = 0;
	} else {
		emit(world, id, thread->blocked_on = GIL + 1 + choice % (RESOURCES - 1),
		     EVENT_WAIT);
	}
}

static struct trace *invent(struct world *world)
{
	struct catalog *catalog = catalog_create();
	g_autofree char *path = NULL;
	FILE *file = fdopen(g_file_open_tmp(NULL, &path, NULL), "w");

	for (int id = 1; id <= RESOURCES; id++)
		catalog_add(catalog, TABLE_RESOURCE, &(struct resource_entry){ .kind = kinds[id] });
	for (uint32_t id = 1; id <= THREADS; id++)
		catalog_add(catalog, TABLE_THREAD, &(struct thread_entry){ .tid = id });

	struct writer *writer = writer_create(file, path, catalog);
	world->encoder = encoder_create(writer_add, writer);
	for (uint32_t id = 1; id <= THREADS; id++)
		emit(world, id, 0, EVENT_THREAD_START);
	for (int i = 0; i < EVENTS; i++) {
		act(world, g_rand_int_range(world->random, 1, THREADS + 1));
		pass_time(world,
		          g_rand_int(world->random) >> g_rand_int_range(world->random, 8, 32));
		if (!g_rand_int_range(world->random, 0, 100) || i + 1 == EVENTS)
			encoder_flush(world->encoder, world->time);
	}
	assert_true(writer_finish(writer, NULL));
	encoder_destroy(world->encoder);
	catalog_destroy(catalog);

	struct trace *trace = trace_open(path, NULL);
	unlink(path);
	return trace;
}

static void subtract(struct world *world, const struct analysis *analysis)
{
	for (int id = 1; id <= THREADS; id++) {
		for (int state = 0; state < STATE_COUNT; state++)
			world->threads[id].ns[state] -= THREAD_FIGURES(id)->time.ns[state];
		world->threads[id].gil_ns -= THREAD_FIGURES(id)->waits.sum;
	}
	for (guint i = 0; i < analysis->waits->len; i++)
		world->blocked_ns -= ((struct sum *)analysis->waits->pdata[i])->total;
	world->gap_ns -= GIL_FIGURES(GIL)->lost_ns;
}

static void windows_add_up_to_the_whole(void **state)
{
	for (int seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct world world = { .random = random };
		g_autoptr(trace_t) trace = invent(&world);

		for (uint64_t from = 0, to; from < world.time; from = to) {
			to = from + 1 + g_rand_double(random) * world.time / 3;
			g_autoptr(analysis_t) part = analyse_trace(
				trace, &(struct analysis_options){ .window = { from, to } });
			subtract(&world, part);
		}
		for (int id = 1; id <= THREADS; id++) {
			for (int each = 0; each < STATE_COUNT; each++)
				assert_int_equal(world.threads[id].ns[each], 0);
			assert_int_equal(world.threads[id].gil_ns, 0);
		}
		assert_int_equal(world.blocked_ns, 0);
		assert_int_equal(world.gap_ns, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(windows_add_up_to_the_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
