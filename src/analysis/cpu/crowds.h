/*
 * Who had the CPUs while the program's threads queued for them. A crowd is the threads that are
 * allowed exactly the same CPUs. Time passes in periods, from one reading of the machine's load to
 * the next, and the queueing in each is shared between the program and its neighbours by how much
 * of those CPUs each took.
 */
#pragma once

#include "analysis/cpu/held_time.h"
#include "topology/cpuset.h"
#include "trace/event.h"

/* Over some periods. */
struct queueing {
	uint64_t length;
	uint64_t cpu_ns, queued_ns;
	uint64_t own_ns, neighbour_ns; /* the parts of `queued_ns` that are explained */
	uint64_t neighbour_cpu_ns;     /* what other programs took of the crowd's CPUs */
};

struct crowd {
	uint32_t affinity; /* the text that lists its CPUs */
	CpuSet *cpus;
	unsigned width; /* how many those are */
	struct queueing all;
	struct queueing crowded; /* the periods in which threads queued for a third of their time */
	bool is_crowded;         /* the latest period was one of those */
	struct window worst;     /* the period with most queueing */
	uint64_t worst_ns;
};

/* What is kept about one thread while it lives. */
struct crowd_member {
	uint64_t period; /* in which the amounts below were gained, from 1 */
	struct reading gained;
	uint32_t cpu; /* that it was last seen on, plus one */
};

struct crowds;

struct crowds *crowds_create(void);
void crowds_destroy(struct crowds *crowds);
void crowds_read(struct crowds *crowds, const struct analysis *analysis, uint32_t affinity,
                 struct crowd_member *member, struct reading reading, uint64_t now);
/* Takes EVENT_CPU_LOAD. */
void crowds_load(struct crowds *crowds, const struct analysis *analysis, const struct event *event);
void crowds_finish(struct crowds *crowds, const struct analysis *analysis);

/* NULL when no thread with those CPUs was read. */
const struct crowd *crowds_find(const struct crowds *crowds, uint32_t affinity);
/* The share of the time in which any program used these CPUs; negative when it is not known. */
double crowds_busy_share(const struct crowds *crowds, const CpuSet *cpus);
