/* Perfetto's own protobuf format: tracks, and the slices, instants and flows on them. */
#pragma once

#include <stdio.h>

#include "trace/catalog.h"

/* A track is one of these and the id of a process, thread, resource or CPU. */
enum track_kind {
	TRACK_NOTES,
	TRACK_CPUS,
	TRACK_CPU,
	TRACK_PROCESS,
	TRACK_THREAD,
	/* Beside a thread. */
	TRACK_OFF_CPU,
	TRACK_COLLECTOR,
	TRACK_RUNNABLE,
	TRACK_REQUESTS,
	TRACK_WAITS,
	TRACK_WAKES,
	TRACK_TURNS,
	TRACK_OWNED,
	TRACK_MARKS,
	/* Of a resource. */
	TRACK_BLAME,
	TRACK_GAPS,
	TRACK_KINDS,
};

struct track {
	enum track_kind kind;
	uint32_t id;
	uint32_t lane; /* slices of one lane must not overlap */
};

/* In order of what their values are. */
enum argument {
	/* Ids from perfetto_text() or perfetto_stack(). */
	ARGUMENT_STACK = 1,
	ARGUMENT_NOTE,
	ARGUMENT_STATE,
	ARGUMENT_CULPRIT,
	ARGUMENT_CULPRIT_STACK,
	/* A number. */
	ARGUMENT_CAUSED,
	/* Flags. */
	ARGUMENT_REQUESTED,
	ARGUMENT_CUT,
	ARGUMENT_IDLE,
	ARGUMENT_INNER,
	ARGUMENT_SAMPLED,
	ARGUMENTS,
};

struct perfetto_event {
	struct track track;
	uint64_t name;                 /* from perfetto_name() */
	uint64_t arguments[ARGUMENTS]; /* those that are 0 are left out */
	uint64_t starts_flow, ends_flow;
};

struct perfetto;

struct perfetto *perfetto_create(const struct catalog *catalog, FILE *out);
void perfetto_destroy(struct perfetto *perfetto);

/* Each writes its text, made printable, at the first call, and returns an id that is never 0. */
uint64_t perfetto_name(struct perfetto *perfetto, const char *name);
uint64_t perfetto_text(struct perfetto *perfetto, const char *text);
/* 0 for stack 0. */
uint64_t perfetto_stack(struct perfetto *perfetto, uint32_t stack);

void perfetto_slice(struct perfetto *perfetto, const struct perfetto_event *event, uint64_t start,
                    uint64_t end);
void perfetto_instant(struct perfetto *perfetto, const struct perfetto_event *event, uint64_t time);
