/* Naming an address in another process: its library, and the symbol that covers it. */
#pragma once

#include "trace/catalog.h"

struct symbols;

struct symbols *symbols_create(struct catalog *catalog);
void symbols_destroy(struct symbols *symbols);

/*
 * A native frame, or 0 for an address outside any file. Its function is empty unless a symbol
 * covers the address. `now` is any clock: a process's mappings are remembered briefly.
 */
uint32_t symbols_frame(struct symbols *symbols, int pid, uint64_t address, uint64_t now);
