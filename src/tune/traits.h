/* What a program is made of, as far as that decides which settings are worth trying. */
#pragma once

#include <stdbool.h>

struct traits {
	bool maps_python, openblas, mkl, openmp, beam;
	bool gil_on, gil_off; /* some recorded Python ran with a GIL, or without */
	int schedulers;       /* the most that one BEAM had */
};

/* Adds what a running process and its descendants have loaded. */
void traits_add_processes(struct traits *traits, int pid);
/* Adds what a trace shows, if it opens. */
void traits_add_trace(struct traits *traits, const char *path);

/* A Python that could not be recorded is taken to have one. */
static inline bool traits_have_gil(const struct traits *traits)
{
	return traits->gil_on || (traits->maps_python && !traits->gil_off);
}
