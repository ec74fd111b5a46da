/*
 * The ELF objects that a process has loaded, read from its memory: their files may be deleted, in
 * another mount namespace, or not the process's to read. Every walk is bounded.
 */
#pragma once

#include "process/attach/process.h"

struct object {
	const struct remote_process *process;
	uint64_t bias, dynamic;
	const char *path;
	uint64_t symbols, strings, versions, gnu_hash, hash, soname;
	struct {
		uint64_t address, size;
	} relocations[2];
};

struct symbol {
	uint64_t address; /* 0 when it is not defined there */
	uint64_t size;
	bool indirect; /* a function that returns the real one */
};

/* In the loader's order of search. Empty for a static or foreign program. */
GArray *objects_list(const struct remote_process *process);

/* The symbol's default version. */
struct symbol object_symbol(const struct object *object, const char *name);

/* The first definition among several objects. */
struct symbol objects_symbol(const GArray *objects, const char *name);

/* The name by which other objects ask for it, and those that it asks for. The caller frees them. */
char *object_name(const struct object *object);
GPtrArray *object_needs(const struct object *object);

/* False while the loader may still write to its slots, or make them read-only. */
bool object_is_relocated(const struct object *object);

/* Whether the address lies in a mapping of the object's file. */
bool object_holds(const struct object *object, uint64_t address);

/* Where the first match for `bytes` lies in the object's code, or 0. */
uint64_t object_find_code(const struct object *object, const char *bytes, size_t size);

/* Calls `found` for each slot through which the object imports one of the named functions. */
void object_each_slot(const struct object *object, const char *const *names, size_t count,
                      void (*found)(void *context, size_t name, uint64_t slot), void *context);
