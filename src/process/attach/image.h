/*
 * The probe, laid out and linked by treadle itself, so that the program's loader is never called.
 * It is mapped once for each process and stays; later attaches find it again.
 */
#pragma once

#include "process/attach/objects.h"
#include "process/preload.h"
#include "wire/attach.h"

struct image {
	uint8_t *bytes; /* as in memory, before relocation */
	size_t size, data_start;
	GArray *relocations;
	/* Offsets from its start. */
	uint64_t entry, attachment, hooks[HOOK_COUNT];
};

struct image *image_create(enum linkage linkage, GError **error);
void image_destroy(struct image *image);

/* Where this very build of the probe already is in the process, or 0. */
uint64_t image_find(const struct image *image, const struct remote_process *process,
                    bool *preloaded);
/* Whether the address lies in any build of the probe. */
bool image_any_holds(const struct remote_process *process, uint64_t address);

/* The probe linked for one process, at an address still to be chosen. */
struct linked;

/* Imports come from the C library's own objects; hooks lead on to the first definition in `all`. */
struct linked *image_link(const struct image *image, const GArray *libraries, const GArray *all,
                          GError **error);
void linked_destroy(struct linked *linked);

/* Writes it into `image->size` bytes of fresh memory. */
bool linked_write(struct linked *linked, const struct remote_process *process, uint64_t base);
