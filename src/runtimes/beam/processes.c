/* Schedulers, and the Erlang processes that they run. */
#include <stdio.h>
#include <string.h>

#include "runtimes/beam/beam.h"

enum {
	WORD = 8,
	CACHE_LINE = 64,
	SCHEDULER_BYTES_MAX = 128 << 10,
	SCHEDULER_WORDS_SEARCHED = 48,
	REGISTERS_REACH = 512,
	CHUNK_WORDS = 512,
	PID_TAG = 3,
	PID_TAG_BITS = 4,
	PID_NUMBER_BITS = 15,
	PROCESS_TABLE_BYTES = 320,
	PROCESSES_MIN = 1024,
	SPREAD_BITS = 3,
	/*
	 * After its heap's top, which a NIF may move, a process has fields that only it writes. Its
	 * count of reductions is among them, and rises whenever it yields.
	 */
	PROGRESS_OFFSET = 96,
	CURRENT_WORDS_SEARCHED = 16,
};

/* The running process is followed by the scheduler's type, which is 0, and by its number. */
static uint64_t find_running_field(const struct beam *beam, uint64_t scheduler, unsigned number)
{
	uint64_t words[SCHEDULER_WORDS_SEARCHED];

	if (!beam->read(beam->id, scheduler, words, sizeof(words)))
		return 0;
	for (size_t i = 1; i + 3 < SCHEDULER_WORDS_SEARCHED; i++) {
		/* Before it comes a pointer that is always set. */
		if (words[i - 1] > UINT32_MAX && !(uint32_t)words[i + 1] &&
		    words[i + 2] == number && !words[i + 3] && (!words[i] || words[i] > UINT32_MAX))
			return scheduler + i * WORD;
	}
	return 0;
}

/* A scheduler starts with the address of its registers, which lie on its thread's stack. */
uint64_t beam_find_scheduler(const struct beam *beam, unsigned number, uint64_t stack_pointer)
{
	uint64_t first = beam_word(beam, beam->schedulers), words[CHUNK_WORDS];

	for (uint64_t at = first; at < first + (uint64_t)number * SCHEDULER_BYTES_MAX &&
	                          beam->read(beam->id, at, words, sizeof(words));
	     at += sizeof(words)) {
		for (size_t i = 0; i < CHUNK_WORDS; i += CACHE_LINE / WORD) {
			uint64_t found = words[i] - stack_pointer <= REGISTERS_REACH
			                         ? find_running_field(beam, at + i * WORD, number)
			                         : 0;
			if (found)
				return found;
		}
	}
	return 0;
}

bool beam_running_process(const struct beam *beam, uint64_t scheduler, struct beam_process *process)
{
	uint8_t fields[PROGRESS_OFFSET + BEAM_PROGRESS_BYTES];

	process->address = beam_word(beam, scheduler);
	if (!process->address || !beam->read(beam->id, process->address, fields, sizeof(fields)))
		return false;
	memcpy(&process->pid, fields, sizeof(process->pid));
	memcpy(process->progress, fields + PROGRESS_OFFSET, BEAM_PROGRESS_BYTES);
	return process->pid % (1 << PID_TAG_BITS) == PID_TAG;
}

/* The pointer to it follows the function with which the process started. */
bool beam_current_nif(const struct beam *beam, const struct beam_process *process,
                      struct beam_function *function)
{
	uint64_t at = process->address + PROGRESS_OFFSET + BEAM_PROGRESS_BYTES;

	for (int i = 0; i < CURRENT_WORDS_SEARCHED; i++, at += WORD) {
		if (beam->read(beam->id, beam_word(beam, at), function, sizeof(*function)) &&
		    beam_is_function(function))
			return true;
	}
	return false;
}

/* How many bits index the table of processes, or 0. Its size less one is followed by an eighth. */
static unsigned index_bits(const struct beam *beam)
{
	uint32_t fields[PROCESS_TABLE_BYTES / sizeof(uint32_t)];

	if (!beam->read(beam->id, beam->process_table, fields, sizeof(fields)))
		return 0;
	for (size_t i = 0; i + 2 < sizeof(fields) / sizeof(*fields); i++) {
		uint32_t mask = fields[i];

		if (mask >= PROCESSES_MIN - 1 && !(mask & (mask + 1)) &&
		    (fields[i + 1] ?: fields[i + 2]) == mask >> SPREAD_BITS)
			return __builtin_popcount(mask);
	}
	return 0;
}

/* An index is a number with its bits rotated, which spreads neighbours over cache lines. */
static uint64_t number_of_index(uint64_t index, unsigned bits)
{
	uint64_t low = index % (UINT64_C(1) << bits);

	return index - low + (low >> SPREAD_BITS) +
	       (low % (1 << SPREAD_BITS) << (bits - SPREAD_BITS));
}

/* Older releases keep the index above the number, and newer ones only the index. */
void beam_pid_name(const struct beam *beam, uint64_t pid, char name[BEAM_NAME_BYTES])
{
	unsigned bits = index_bits(beam);
	uint32_t upper = pid >> 32, lower = (uint32_t)pid >> PID_TAG_BITS;

	*name = '\0';
	if (bits && number_of_index(upper, bits) == lower)
		(void)snprintf(name, BEAM_NAME_BYTES, "<0.%u.%u>", lower % (1 << PID_NUMBER_BITS),
		               lower >> PID_NUMBER_BITS);
	else if (bits && !upper)
		(void)snprintf(name, BEAM_NAME_BYTES, "<0.%u.0>",
		               (unsigned)number_of_index(lower, bits));
}
