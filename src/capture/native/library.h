/*
 * A program or library that a process has mapped: its symbols, lines and rules for unwinding.
 * Each is read at its first use. Addresses are the file's own, and strings belong to the library.
 * Only files that the process itself could open are read, and no server is asked for any.
 */
#pragma once

#include <elfutils/libdw.h>

#include "linux/procfs.h"

struct library;

/* One that cannot be read knows nothing. */
struct library *library_create(int pid, const struct mapping *mapping);
void library_destroy(struct library *library);
/* The memory that it has come to take, roughly. */
size_t library_bytes(const struct library *library);

/* What to take from an address in the mapping, to get the file's own. */
uint64_t library_bias(const struct library *library, const struct mapping *mapping);

/* The function or variable that covers the address, demangled; else "". */
const char *library_symbol(struct library *library, uint64_t address);
/* Where that starts, else 0. */
uint64_t library_symbol_start(struct library *library, uint64_t address);
/* The address of the function or variable with that name, else 0. */
uint64_t library_address_of(struct library *library, const char *name);

struct code_place {
	const char *function; /* may be empty */
	const char *file;     /* NULL without debug information */
	uint32_t line;
	char *source; /* the caller's to fill in; freed with the library */
};

/* An array of struct code_place: the function at the address, then those inlined into it. */
GArray *library_places(struct library *library, uint64_t address);

/* What the call frame information says of the address, or NULL. The caller frees it. */
Dwarf_Frame *library_frame(struct library *library, uint64_t address);
