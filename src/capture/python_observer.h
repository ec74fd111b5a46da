/*
 * What a recording learns about Python threads from outside, beside what their probes report:
 * where running threads are, who owns a lock that is long waited for, the waits that began before
 * an attach, and the names of threads that never touch a GIL.
 *
 * The session's events pass through it, so it knows who waits. Its own cost is rationed.
 */
#pragma once

#include "capture/probe/context.h"
#include "trace/state.h"

struct python_observer;

/* `period` is the usual time between steps. */
struct python_observer *python_observer_create(struct ring_context *shared, uint64_t period,
                                               event_sink *sink, void *context);
void python_observer_destroy(struct python_observer *observer);

/* A process has begun to report on this GIL; `layout` may be NULL. */
void python_observer_add(struct python_observer *observer, int pid, const struct cpy_layout *layout,
                         uint32_t gil);
void python_observer_forget(struct python_observer *observer, int pid);
/* The process was running before its probe came, so its threads may be waiting already. */
void python_observer_attached(struct python_observer *observer, int pid);

/* An event_sink, which passes everything on. */
void python_observer_pass(void *observer, const struct event *events, size_t count);
/* Who holds and waits for it, as of the latest event that has passed. */
const struct resource_now *python_observer_resource(const struct python_observer *observer,
                                                    uint32_t resource);
/* Adds its own events, after all of a step's have passed. */
void python_observer_step(struct python_observer *observer, uint64_t now);
/* Looks for the owner of everything that is waited for. True if the next step has any to give. */
bool python_observer_find_all_owners(struct python_observer *observer, uint64_t now);

/* A thread's present Python stack; 0 when it has none or cannot be read. */
uint32_t python_observer_stack(struct python_observer *observer, uint32_t thread);
