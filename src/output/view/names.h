/* What the ids in one answer to the viewer stand for, so that nothing is sent unused. */
#pragma once

#include "analysis/figures.h"

struct names {
	const struct analysis *analysis;
	const struct catalog *catalog;
	json_t *json; /* the `Names` of viewer/model.js */
	GHashTable *used[TABLE_COUNT];
};

struct names *names_create(const struct analysis *analysis);
void names_destroy(struct names *names);

/* Each adds an entry and what that refers to, and returns its id. */
uint32_t names_stack(struct names *names, uint32_t id);
uint32_t names_frame(struct names *names, uint32_t id);
uint32_t names_thread(struct names *names, uint32_t id);
uint32_t names_resource(struct names *names, uint32_t id);

/* Text from the trace as JSON, with control and direction characters made visible. */
json_t *printable_json(const char *text);

/* The two arguments of json_pack() for "sI". */
#define NUMBER(key, value) key, (json_int_t)(value)

typedef struct names names_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(names_t, names_destroy)
