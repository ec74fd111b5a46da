/* One recording: gathers every GIL's ring and the kernel's records into one ordered stream. */
#pragma once

#include "capture/sharing/publisher.h"
#include "process/launch.h"
#include "trace/catalog.h"
#include "trace/event.h"

struct session_options {
	uint64_t period;        /* between steps */
	uint64_t kernel_period; /* between readings of /proc */
	bool switches, native;  /* as in kernel_options */
	bool ticks;
	bool may_subscribe;    /* when another treadle already records the process */
	state_source *restate; /* for those who subscribe to this one; it gets the sink's context */
};

struct session;

struct session *session_create(struct catalog *catalog, const struct session_options *options,
                               event_sink *sink, void *context, GError **error);
void session_destroy(struct session *session);

/* What a probe needs to report to this session: the value of WIRE_RECORDER_VARIABLE. */
const char *session_address(const struct session *session);
/* Follows a process and its descendants in the kernel; `fresh` as in kernel_watch(). */
void session_watch(struct session *session, int pid, bool fresh);
/* The probe has just entered this process, whose threads may be waiting already. */
void session_attached(struct session *session, int pid);
/* Takes over a fresh socket from another network namespace, so that probes there can report. */
bool session_listen(struct session *session, int socket, GError **error);
bool session_may_subscribe(const struct session *session);
/* Takes the events of the process and its descendants from the treadle at `address` instead. */
bool session_subscribe(struct session *session, const char *address, int pid, GError **error);
/* Whether that treadle still sends them. */
bool session_is_subscribed(const struct session *session);
/* Whether any GIL of this process is being recorded. */
bool session_records(const struct session *session, int pid);

/* The time on the events' clock. */
uint64_t session_now(const struct session *session);
/* How long to sleep before the next step. */
uint64_t session_pause(struct session *session);
/* Gives the sink everything up to now, and returns that time. */
uint64_t session_step(struct session *session);
/* Processes whose GIL is being recorded, or is about to be after a fork. */
size_t session_pythons(const struct session *session);
/* Has the next step ask of every process whether it is still there. */
void session_recheck(struct session *session);
/* A last step; then ends every GIL and tells the probes to stop. Returns the time. */
uint64_t session_finish(struct session *session);
/* Lets the catalog reuse the ids of all that ended before then, at least 10 s ago. */
void session_forget(struct session *session, uint64_t before);

/* Reads a thread's current Python stack from outside; 0 when it cannot. */
uint32_t session_stack(struct session *session, uint32_t thread);
