/* The stacks and frames that one answer to the viewer refers to, so that none is sent unused. */
#pragma once

#include "trace/catalog.h"

/* An empty {"stacks": {id: [caller, frame]}, "frames": {id: frame}}. */
json_t *names_create(void);
/* Adds a stack and its callers, and returns its id. */
uint32_t names_use(json_t *names, const struct catalog *catalog, uint32_t stack);

/* Text from the trace as JSON, with control and direction characters made visible. */
json_t *printable_json(const char *text);

/* The two arguments of json_pack() for "sI". */
#define NUMBER(key, value) key, (json_int_t)(value)
