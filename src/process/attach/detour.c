#include "process/attach/detour.h"

#ifdef __x86_64__

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
	PAGE_BYTES = 4096,
	SLOTS_MIN = 4,
	SEGMENTS_MAX = 64,
};

/* The detour's first instructions, by which one that was left behind is known. */
// clang-format off
static const uint8_t opening[] = {
	0x0f, 0x05,                              /* syscall */
	0xb8, SYS_rt_sigprocmask, 0, 0, 0,       /* mov $SYS_rt_sigprocmask, %eax */
	0xbf, SIG_SETMASK, 0, 0, 0,              /* mov $SIG_SETMASK, %edi */
	0x48, 0x8d, 0x35, DETOUR_BYTES - 8 - 19, 0, 0, 0, /* lea the last word, %rsi */
	0xba, 0, 0, 0, 0,                        /* mov $0, %edx */
	0x41, 0xba, 8, 0, 0, 0,                  /* mov $8, %r10d */
	0x0f, 0x05,                              /* syscall */
};
// clang-format on

/* Where the object's code ends, or 0. */
static uint64_t end_of_code(const struct object *object)
{
	const struct remote_process *process = object->process;
	const struct mapping *first = (const struct mapping *)process->mappings->data;
	const struct mapping *start = mapping_at(process->mappings, object->dynamic);
	Elf64_Ehdr header;
	Elf64_Phdr segments[SEGMENTS_MAX];
	uint64_t end = 0;

	while (start > first && (start->offset || strcmp(start->path, object->path) != 0))
		start--;
	if (!process_read(process, start->start, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > SEGMENTS_MAX ||
	    !process_read(process, start->start + header.e_phoff, segments,
	                  header.e_phnum * sizeof(*segments)))
		return 0;
	for (unsigned i = 0; i < header.e_phnum; i++) {
		if (segments[i].p_type != PT_LOAD)
			continue;
		if ((segments[i].p_flags & (PF_X | PF_W)) == PF_X)
			end = object->bias + segments[i].p_vaddr + segments[i].p_memsz;
		else if ((object->bias + segments[i].p_vaddr) / PAGE_BYTES == end / PAGE_BYTES)
			end = 0; /* the next segment shares the page */
	}
	return end;
}

bool detour_find_room(struct detour *detour, const struct remote_process *process)
{
	/* The first objects are the program and what it is linked to, which are never unloaded. */
	g_autoptr(GArray) objects = objects_list(process);

	for (unsigned i = 0; i < objects->len; i++) {
		const struct object *object = &g_array_index(objects, struct object, i);

		detour->room = end_of_code(object);
		detour->slots = -detour->room % PAGE_BYTES / DETOUR_BYTES;
		if (detour->slots >= SLOTS_MIN && object_holds(object, detour->room) &&
		    mapping_at(process->mappings, detour->room)->protection & PROT_EXEC)
			return true;
	}
	return false;
}

static uint64_t slot_address(const struct detour *detour, uint64_t slot)
{
	return detour->room + (slot < detour->slots ? slot : slot - detour->slots) * DETOUR_BYTES;
}

static bool is_taken(const struct remote_process *process, uint64_t address)
{
	uint8_t found[sizeof(opening)];

	return process_read(process, address, found, sizeof(found)) &&
	       !memcmp(found, opening, sizeof(opening));
}

/*
 * A treadle that was killed leaves its detour behind, and its thread may not have run since. So
 * the slots form a ring, in which only the oldest is freed, and only when the ring is full.
 */
static void choose_slot(struct detour *detour, const struct remote_process *process)
{
	uint64_t slot = 0;

	/* The free slot that follows a taken one; with none taken, the first. */
	while (slot < detour->slots && (!is_taken(process, slot_address(detour, slot)) ||
	                                is_taken(process, slot_address(detour, slot + 1))))
		slot++;
	slot = slot < detour->slots ? slot + 1 : 0;
	detour->address = slot_address(detour, slot);
	if (is_taken(process, slot_address(detour, slot + 1)))
		process_write(process, slot_address(detour, slot + 1), "", 1);
}

static uint8_t *append(uint8_t *at, const char *instruction, size_t size, uint64_t word)
{
	return mempcpy(mempcpy(at, instruction, size), &word, sizeof(word));
}

bool detour_write(struct detour *detour, const struct remote_process *process,
                  const struct context *context)
{
	struct user_regs_struct own = context_resumed(context);
	uint8_t code[DETOUR_BYTES], *at = mempcpy(code, opening, sizeof(opening));

	/* A movabs for each register that a system call uses. None of this changes the flags. */
	at = append(at, "\x48\xb8", 2, own.rax);
	at = append(at, "\x48\xb9", 2, own.rcx);
	at = append(at, "\x48\xba", 2, own.rdx);
	at = append(at, "\x48\xbe", 2, own.rsi);
	at = append(at, "\x48\xbf", 2, own.rdi);
	at = append(at, "\x49\xb8", 2, own.r8);
	at = append(at, "\x49\xb9", 2, own.r9);
	at = append(at, "\x49\xba", 2, own.r10);
	at = append(at, "\x49\xbb", 2, own.r11);
	at = append(at, "\xff\x25\0\0\0\0", 6, own.rip); /* jmp to the word that follows */
	at = append(at, "", 0, context->blocked);
	g_assert(at == code + sizeof(code));

	choose_slot(detour, process);
	return process_read(process, detour->address, detour->replaced, sizeof(code)) &&
	       process_write(process, detour->address, code, sizeof(code));
}

void detour_erase(const struct detour *detour, const struct remote_process *process)
{
	process_write(process, detour->address, detour->replaced, sizeof(detour->replaced));
}

#endif
