/* Which library holds an address of another process. Processes share a library that they both map.
 */
#pragma once

#include "capture/native/library.h"

struct code_address {
	uint64_t address;
	const struct mapping *mapping; /* NULL where there is no code */
	struct library *library;       /* NULL for code outside any file */
	uint64_t in_library;
};

struct code_map;

struct code_map *code_map_create(void);
void code_map_destroy(struct code_map *map);

/*
 * Chooses the process for the look-ups that follow, and ends the life of earlier results. `id` is
 * one of its living threads. `now` is any clock: mappings are remembered briefly.
 */
void code_map_begin(struct code_map *map, int pid, int id, uint64_t now);
/* Reads the mappings anew, unless that was done at this `now`. True if it did; results then end. */
bool code_map_refresh(struct code_map *map);

struct code_address code_map_find(struct code_map *map, uint64_t address);
/* The address of a symbol in the first file with `file` in its path, else 0. */
uint64_t code_map_address_of(struct code_map *map, const char *file, const char *symbol);
/* The static variable that covers the address, else "". */
const char *code_map_variable(struct code_map *map, uint64_t address);
