/*
 * Reading Erlang's virtual machine from outside, while it runs. Its structures differ between
 * releases, so each field is searched for, and is believed only when what it leads to checks out.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	BEAM_NAME_BYTES = 256,
	BEAM_BIFS_MAX = 1024,
	BEAM_PROGRESS_BYTES = 352,
};

/* The first two are atoms. */
struct beam_function {
	uint64_t module, name, arity;
};

struct beam_bif {
	struct beam_function function;
	uint64_t code, unused[2];
};

/* The caller fills in the first group, and zeroes the rest. */
struct beam {
	bool (*read)(int id, uint64_t address, void *out, size_t size);
	int id;
	/* Where erts_atom_table, bif_table, erts_proc and erts_aligned_scheduler_data are, or 0. */
	uint64_t atom_table, bif_table, process_table, schedulers;

	uint64_t atom_pages;
	unsigned atom_text_offset;
	unsigned bif_count;
	struct beam_bif bifs[BEAM_BIFS_MAX];
};

static inline uint64_t beam_word(const struct beam *beam, uint64_t address)
{
	uint64_t word;

	return beam->read(beam->id, address, &word, sizeof(word)) ? word : 0;
}

/* names.c. Nothing has a name unless this has returned true. */
bool beam_find_names(struct beam *beam);
/* "lists:sort/1" */
bool beam_function_name(const struct beam *beam, const struct beam_function *function,
                        char name[BEAM_NAME_BYTES]);
/* Whether these words could be a function. */
bool beam_is_function(const struct beam_function *function);
/* The function whose generated code holds `address`. `lowest` is where its mapping starts. */
bool beam_function_at(const struct beam *beam, uint64_t address, uint64_t lowest,
                      struct beam_function *function);
/* The BIF whose C function starts at `code`, or NULL. */
const struct beam_bif *beam_bif_at(const struct beam *beam, uint64_t code);
/* The BIF that the generated code at `address` calls, or NULL. */
const struct beam_bif *beam_bif_called_at(const struct beam *beam, uint64_t address);
/* Whether a return address is in the shared code through which such calls go. */
bool beam_returns_from_bif(const struct beam *beam, uint64_t address);

/* The Erlang process that a scheduler runs. Two equal readings mean that it has not yielded. */
struct beam_process {
	uint64_t address, pid;
	uint8_t progress[BEAM_PROGRESS_BYTES];
};

/*
 * processes.c. Where the normal scheduler of that number keeps its running process, or 0.
 * `stack_pointer` is the one with which its generated code calls C.
 */
uint64_t beam_find_scheduler(const struct beam *beam, unsigned number, uint64_t stack_pointer);
/* False while the scheduler runs none. */
bool beam_running_process(const struct beam *beam, uint64_t scheduler,
                          struct beam_process *process);
/* The NIF that a process is in. It must be known to be in one. */
bool beam_current_nif(const struct beam *beam, const struct beam_process *process,
                      struct beam_function *function);
/* "<0.85.0>", or empty when that cannot be told. */
void beam_pid_name(const struct beam *beam, uint64_t pid, char name[BEAM_NAME_BYTES]);
