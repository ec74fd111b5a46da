/* What the readers of a session's rings share. */
#pragma once

#include "capture/probe/clock.h"
#include "capture/probe/namespace_ids.h"
#include "capture/stacks/stack_inference.h"
#include "capture/stacks/stacks.h"
#include "capture/stacks/wait_objects.h"
#include "capture/task_ids.h"
#include "linux/descriptor.h"
#include "trace/event.h"

struct ring_context {
	struct catalog *catalog;
	struct task_ids *task_ids;
	struct stacks *stacks;
	struct wait_objects *wait_objects;
	struct descriptors *descriptors;
	struct clock clock;
	struct stack_inference stack_inference;
	bool contended; /* set when a wait for a GIL is read */
	/* A thread's id in the catalog to the address of its Python state. */
	GArray *states;         /* of uint64_t */
	GHashTable *namespaces; /* of the processes that have their own: namespace_ids by pid */
	GArray *ended;          /* of ended_resource, in order of time */
};

struct ended_resource {
	uint32_t resource;
	uint64_t time;
};

/* Leaves the clock to the caller. */
void ring_context_init(struct ring_context *context, struct catalog *catalog);
void ring_context_deinit(struct ring_context *context);

/* The event for a resource that has an entry of its own, whose id may then be used again. */
struct event ring_context_end(struct ring_context *context, uint32_t resource, uint64_t time);
/* Notes that importing `module`, which may be empty, has turned this GIL on. */
void ring_context_blame_import(struct ring_context *context, uint32_t gil, const char *module);
/* Lets the catalog reuse the ids of all that ended before then, at least 10 s ago. */
void ring_context_forget(struct ring_context *context, uint64_t before);

/* The process that writes a ring. */
struct ring_process {
	int pid;
	struct namespace_ids *ids; /* NULL when its ids for threads are ours */
};

void ring_process_init(struct ring_process *process, struct ring_context *context, int pid,
                       int own_pid);
void ring_process_deinit(struct ring_process *process);
/* The catalog's entry for the thread that it knows as `own_tid`, or 0 for an id that cannot be. */
uint32_t ring_process_thread(struct ring_process *process, struct ring_context *context,
                             int own_tid, uint64_t time);

/* A stack that a probe is defining, outermost frame first. */
struct stack_builder {
	uint32_t stack, frame;
};

void stack_builder_begin(struct stack_builder *builder, struct ring_context *context, bool deeper);
/* `text` is any bytes: a file and a function, or none to repeat the frame before. */
void stack_builder_add(struct stack_builder *builder, struct ring_context *context, int pid,
                       int line, const void *text, size_t size);
