/* The NIFs of beam_scenes.erl. Each takes as many microseconds as it is told. */
#include <erl_nif.h>
#include <time.h>
#include <unistd.h>

static long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static ERL_NIF_TERM compute(ErlNifEnv *env, int count, const ERL_NIF_TERM arguments[])
{
	long length = 0;

	enif_get_long(env, arguments[0], &length);
	for (long end = microseconds() + length; microseconds() < end;) {
	}
	return arguments[0];
}

static ERL_NIF_TERM doze(ErlNifEnv *env, int count, const ERL_NIF_TERM arguments[])
{
	unsigned length = 0;

	enif_get_uint(env, arguments[0], &length);
	usleep(length);
	return arguments[0];
}

static ErlNifFunc functions[] = {
	{ "compute", 1, compute, 0 },
	{ "dirty_compute", 1, compute, ERL_NIF_DIRTY_JOB_CPU_BOUND },
	{ "doze", 1, doze, 0 },
};

ERL_NIF_INIT(beam_scenes, functions, NULL, NULL, NULL, NULL)
