/*
 * An ELF file that another process names. libelf and libdw allocate what its headers claim, so
 * those are checked first, and the file is read and not mapped, as it may shrink.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>

enum {
	ELF_DEBUG_BYTES_MAX = 128 << 20
};

struct elf_file {
	int fd;
	Elf *elf; /* NULL when there is no such file, or it is past the limits */
	size_t table_bytes,
		debug_bytes; /* what its symbols and its debug information take to read */
};

/* Takes over `fd`, which may be -1. */
void elf_file_init(struct elf_file *file, int fd);
void elf_file_deinit(struct elf_file *file);

/* The first section of that type, or NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, unsigned type, GElf_Shdr *header);
