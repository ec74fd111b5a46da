/* Atoms, and the functions that they name. */
#include <stdio.h>
#include <string.h>

#include "runtimes/beam/beam.h"

#define LOAD_RAX "\x48\xb8"
#define CALL_RAX "\xff\xd0"
#define CALL_RAX_THROUGH_RCX "\x48\x89\xc1\xff\xd1"

enum {
	WORD = 8,
	ATOM_TAG = 0x0b,
	ATOM_TAG_BITS = 6,
	ATOMS_IN_A_PAGE = 1024,
	ATOM_TABLE_BYTES = 128,
	/* From OTP 28 an atom has a tagged pointer to a binary, in place of one to its text. */
	TEXT_IN_BINARY = 2 * WORD - 2,
	ATOM_BYTES_SHOWN = 120,
	ARITY_MAX = 255,
	CHUNK_BYTES = 4096,
	FUNCTION_BYTES_MAX = 256 << 10,
	SHORT_JUMP = 0xeb, /* every function starts with one, over its breakpoint */
	BIF_CALL_BYTES = 48,
};

struct atom {
	uint64_t next, hash;
	int32_t index, padding;
	int16_t length, latin1_length;
	int32_t order;
	uint64_t text;
};

/* A long one is cut. */
static bool read_atom(const struct beam *beam, uint64_t index, char text[ATOM_BYTES_SHOWN + 1])
{
	uint64_t page = beam_word(beam, beam->atom_pages + index / ATOMS_IN_A_PAGE * WORD);
	uint64_t address = beam_word(beam, page + index % ATOMS_IN_A_PAGE * WORD);
	struct atom atom;

	if (!beam->read(beam->id, address, &atom, sizeof(atom)) || (uint64_t)atom.index != index ||
	    atom.length < 0)
		return false;

	size_t length = atom.length < ATOM_BYTES_SHOWN ? atom.length : ATOM_BYTES_SHOWN;
	text[length] = '\0';
	return beam->read(beam->id, atom.text + beam->atom_text_offset, text, length);
}

static bool atom_is(const struct beam *beam, uint64_t index, const char *expected)
{
	char text[ATOM_BYTES_SHOWN + 1];

	return read_atom(beam, index, text) && !strcmp(text, expected);
}

static bool find_atoms(struct beam *beam)
{
	for (unsigned offset = 0; beam->atom_table && offset < ATOM_TABLE_BYTES; offset += WORD) {
		beam->atom_pages = beam_word(beam, beam->atom_table + offset);
		for (int binary = 0; binary < 2; binary++) {
			beam->atom_text_offset = binary * TEXT_IN_BINARY;
			if (atom_is(beam, 0, "false") && atom_is(beam, 1, "true"))
				return true;
		}
	}
	beam->atom_pages = 0;
	return false;
}

static bool is_atom(uint64_t term)
{
	return term % (1 << ATOM_TAG_BITS) == ATOM_TAG && term <= UINT32_MAX;
}

bool beam_is_function(const struct beam_function *function)
{
	return is_atom(function->module) && is_atom(function->name) && function->arity <= ARITY_MAX;
}

bool beam_find_names(struct beam *beam)
{
	if (!find_atoms(beam))
		return false;
	for (beam->bif_count = 0; beam->bif_count < BEAM_BIFS_MAX; beam->bif_count++) {
		struct beam_bif *bif = &beam->bifs[beam->bif_count];

		if (!beam->read(beam->id, beam->bif_table + beam->bif_count * sizeof(*bif), bif,
		                sizeof(*bif)) ||
		    !beam_is_function(&bif->function))
			break;
	}
	return true;
}

bool beam_function_name(const struct beam *beam, const struct beam_function *function,
                        char name[BEAM_NAME_BYTES])
{
	char module[ATOM_BYTES_SHOWN + 1], own[ATOM_BYTES_SHOWN + 1];

	return read_atom(beam, function->module >> ATOM_TAG_BITS, module) &&
	       read_atom(beam, function->name >> ATOM_TAG_BITS, own) &&
	       snprintf(name, BEAM_NAME_BYTES, "%s:%s/%u", module, own, (uint8_t)function->arity) >
	               0;
}

/* The compiler puts each function's module, name and arity just before its code. */
bool beam_function_at(const struct beam *beam, uint64_t address, uint64_t lowest,
                      struct beam_function *function)
{
	enum {
		HEADER_BYTES = sizeof(*function) + WORD
	};
	uint8_t chunk[CHUNK_BYTES];
	uint64_t end = address / WORD * WORD + WORD;

	while (end >= lowest + HEADER_BYTES && end + FUNCTION_BYTES_MAX > address) {
		size_t size = end - lowest < sizeof(chunk) ? end - lowest : sizeof(chunk);

		if (!beam->read(beam->id, end - size, chunk, size))
			return false;
		for (size_t at = size; at >= HEADER_BYTES; at -= WORD) {
			memcpy(function, chunk + at - HEADER_BYTES, sizeof(*function));
			if (chunk[at - WORD] == SHORT_JUMP && beam_is_function(function))
				return true;
		}
		end -= size - sizeof(*function);
	}
	return false;
}

const struct beam_bif *beam_bif_at(const struct beam *beam, uint64_t code)
{
	for (unsigned i = 0; i < beam->bif_count; i++) {
		if (beam->bifs[i].code == code)
			return &beam->bifs[i];
	}
	return NULL;
}

const struct beam_bif *beam_bif_called_at(const struct beam *beam, uint64_t address)
{
	uint8_t code[BIF_CALL_BYTES];
	const struct beam_bif *bif = NULL;

	if (!beam->read(beam->id, address, code, sizeof(code)))
		return NULL;
	for (const uint8_t *at = code; !bif && at + 2 + WORD <= code + sizeof(code); at++) {
		uint64_t loaded;

		memcpy(&loaded, at + 2, sizeof(loaded));
		if (!memcmp(at, LOAD_RAX, 2))
			bif = beam_bif_at(beam, loaded);
	}
	return bif;
}

bool beam_returns_from_bif(const struct beam *beam, uint64_t address)
{
	uint8_t code[sizeof(CALL_RAX_THROUGH_RCX) - 1];

	return beam->read(beam->id, address - sizeof(code), code, sizeof(code)) &&
	       (!memcmp(code + sizeof(code) - 2, CALL_RAX, 2) ||
	        !memcmp(code, CALL_RAX_THROUGH_RCX, sizeof(code)));
}
