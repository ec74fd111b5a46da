/*
 * libtreadle: Erlang's scheduler binding for any runtime.
 *
 * Get a topology, turn it into a bind order, and bind worker k to the k-th CPU of that order.
 * A topology never changes once made, so threads may share it. Nothing here prints or exits.
 */
#ifndef TREADLE_TREADLE_H
#define TREADLE_TREADLE_H

#include <stddef.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Every id, a CPU's number included, is at most this. */
#define TREADLE_ID_MAX 65535

/* Filled in by a call that fails. Pass NULL to ignore it. */
struct treadle_error {
	int code;          /* an errno value; EINVAL for a bad string or file */
	size_t offset;     /* for treadle_topology_parse(), the byte at fault */
	char message[256]; /* the cause, without the string or path that was given */
};

/* One logical CPU. Its NUMA node lies either inside or outside its processor; -1 is "none". */
struct treadle_cpu {
	int logical; /* the kernel's number for it */
	int thread;
	int core;
	int inside_node;
	int processor;
	int outside_node;
};

struct treadle_topology;

/* Each returns NULL on failure. This machine, with the CPUs that the caller may not use. */
struct treadle_topology *treadle_topology_detect(struct treadle_error *error);
/* A machine saved by `lstopo FILE.xml`. */
struct treadle_topology *treadle_topology_load(const char *path, struct treadle_error *error);
/* A string as erl's +sct takes it, such as "L0-3c0-3p0:L4-7c0-3p1". */
struct treadle_topology *treadle_topology_parse(const char *sct, struct treadle_error *error);
/* Takes NULL. */
void treadle_topology_destroy(struct treadle_topology *topology);

/* The number of CPUs, at least 1. */
int treadle_topology_size(const struct treadle_topology *topology);
/* The CPUs by processor, node, core and thread. The array lives as long as the topology. */
const struct treadle_cpu *treadle_topology_cpus(const struct treadle_topology *topology);

/* Each returns a string to free(), or NULL when memory runs out. */
char *treadle_topology_sct(const struct treadle_topology *topology);
/* What erlang:system_info(cpu_topology) would be, as "~w" prints it. */
char *treadle_topology_term(const struct treadle_topology *topology);

/*
 * Writes the CPUs that share the data cache of a level (1, 2, 3...) with `cpu` to `cpus`, which
 * has room for treadle_topology_size() numbers. Returns how many, or -ENOENT for no such cache.
 */
int treadle_cache_cpus(const struct treadle_topology *topology, int cpu, int level, int *cpus);
/* That cache's size in bytes, or 0. */
size_t treadle_cache_size(const struct treadle_topology *topology, int cpu, int level);

/* How many kinds of core there are: 1 when all are alike, or nothing is known. */
int treadle_core_kind_count(const struct treadle_topology *topology);
/* The kind of a CPU's core, from 0 for the fastest. */
int treadle_core_kind(const struct treadle_topology *topology, int cpu);

enum treadle_bind_type {
	TREADLE_UNBOUND,
	TREADLE_NO_SPREAD,
	TREADLE_THREAD_SPREAD,
	TREADLE_PROCESSOR_SPREAD,
	TREADLE_SPREAD,
	TREADLE_NO_NODE_THREAD_SPREAD,
	TREADLE_NO_NODE_PROCESSOR_SPREAD,
	TREADLE_THREAD_NO_NODE_PROCESSOR_SPREAD,
	TREADLE_DEFAULT_BIND,
	TREADLE_CACHE_SPREAD, /* not one of erl's: it goes round the L3 caches */
};

/* The type for a short or long name in any letter case, or -1. */
int treadle_bind_type_parse(const char *name);
/* "nnts" and "no_node_thread_spread"; NULL for a value that is no type. */
const char *treadle_bind_type_name(enum treadle_bind_type type);
const char *treadle_bind_type_long_name(enum treadle_bind_type type);

/*
 * Writes a bind order to `cpus`, which has room for treadle_topology_size() numbers. Returns its
 * length (0 for TREADLE_UNBOUND), or a negative errno value.
 */
int treadle_order(const struct treadle_topology *topology, enum treadle_bind_type type, int *cpus);
/* The same, without the CPUs that the calling thread may not use. Ask before binding it. */
int treadle_order_allowed(const struct treadle_topology *topology, enum treadle_bind_type type,
                          int *cpus);

/* Each moves a thread (0 for the caller), and returns 0 or a negative errno value. */
int treadle_bind_thread(pid_t tid, int cpu);
int treadle_bind_thread_to_set(pid_t tid, const int *cpus, int count);
/* Gives it the mask that the thread which made the topology had at that time. */
int treadle_unbind_thread(const struct treadle_topology *topology, pid_t tid);

/* A piece of work for the report to time. It stays at one address from its beginning to its end. */
struct treadle_span {
	int recorded; /* private */
};

/* The name is UTF-8, and is copied. While nobody records, both calls return at once. */
void treadle_span_begin(struct treadle_span *span, const char *name);
void treadle_span_end(struct treadle_span *span);

#ifdef __cplusplus
}
#endif

#endif
