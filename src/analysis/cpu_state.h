/* What cpu.c works out about the kernel's part, for the rules in cpu_findings.c. */
#pragma once

#include "analysis/state.h"

/* What a thread's counters gained over some readings. */
struct gain {
	uint64_t cpu_ns, runqueue_ns;
};

struct thread_cpu {
	uint64_t run_ns; /* by switch records */
	/* The contended hold with most time pre-empted, and that time. */
	struct span worst;
	uint64_t worst_ns;

	/* As of its last reading. */
	bool read;
	uint64_t read_at, throttled_at_read, held_ns, held_lately;
	struct gain latest;
	int64_t unexplained;   /* held time beyond its CPU time, not yet counted in `off_ns` */
	uint64_t off_ns;       /* held off the CPU, at least */
	uint64_t queued_ns;    /* run-queue time that may have fallen in a hold */
	struct gain over_hold; /* the readings that its open hold reaches into */
	struct span pending;   /* a long hold that the next reading will explain */
	struct gain over_pending;
};

/* The threads that are allowed exactly the same CPUs. */
struct crowd {
	uint32_t width; /* how many CPUs; 0 until known */
	uint64_t counted_at;
	int64_t slack;
	uint64_t excess_ns; /* wanted beyond what those CPUs can give */
};

struct cpu_state {
	GArray *threads;   /* of thread_cpu */
	GArray *crowds;    /* by the text that lists their CPUs */
	GArray *throttled; /* of uint64_t, by process */
};

#define THREAD_CPU(id) id_array_at(analysis->state->cpu->threads, struct thread_cpu, id)
#define CROWD(id) id_array_at(analysis->state->cpu->crowds, struct crowd, id)
#define THROTTLED(id) (*id_array_at(analysis->state->cpu->throttled, uint64_t, id))

void cpu_find(struct analysis *analysis);
