#include "process/attach/objects.h"

#include <elf.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

enum {
	OBJECTS_MAX = 4096,
	ENTRIES_MAX = 512, /* program headers, dynamic entries, or symbols in one hash chain */
	SYMBOLS_MAX = 1 << 18,
	RELOCATIONS_MAX = 1 << 22,
	CODE_BYTES_MAX = 1 << 25,
	NAME_BYTES_MAX = 64,
	VERSION_HIDDEN = 0x8000,
};

/* glibc adds the bias to these in place, and musl does not. */
static uint64_t absolute(const struct object *object, uint64_t address)
{
	return address < object->bias ? address + object->bias : address;
}

static char *read_name(const struct object *object, uint64_t offset)
{
	char name[NAME_MAX + 1] = "";

	process_read(object->process, object->strings + offset, name, NAME_MAX);
	return g_strdup(name);
}

/* Returns DT_DEBUG. `needs`, unless NULL, gets the libraries' names once `strings` is known. */
static uint64_t read_dynamic(struct object *object, GPtrArray *needs)
{
	uint64_t debug = 0, relative_count = 0;
	Elf64_Dyn entries[32];
	for (size_t i = 0; i < ENTRIES_MAX; i++) {
		/* The section may end a mapping, so a batch can come up short. */
		if (i % G_N_ELEMENTS(entries) == 0) {
			memset(entries, 0, sizeof(entries));
			process_read(object->process, object->dynamic + i * sizeof(*entries),
			             entries, sizeof(entries));
		}
		Elf64_Dyn entry = entries[i % G_N_ELEMENTS(entries)];
		uint64_t value = entry.d_un.d_val, address = absolute(object, value);
		if (entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == DT_NEEDED && needs)
			g_ptr_array_add(needs, read_name(object, value));
		// clang-format off
		switch (entry.d_tag) {
		case DT_DEBUG: debug = value; break;
		case DT_SONAME: object->soname = value; break;
		case DT_SYMTAB: object->symbols = address; break;
		case DT_STRTAB: object->strings = address; break;
		case DT_VERSYM: object->versions = address; break;
		case DT_GNU_HASH: object->gnu_hash = address; break;
		case DT_HASH: object->hash = address; break;
		case DT_RELA: object->relocations[0].address = address; break;
		case DT_RELASZ: object->relocations[0].size = value; break;
		case DT_RELACOUNT: relative_count = value; break;
		case DT_JMPREL: object->relocations[1].address = address; break;
		case DT_PLTRELSZ: object->relocations[1].size = value; break;
		default: break;
		}
		// clang-format on
	}
	/* These come first, are most of the table, and name no symbol. */
	uint64_t skip = MIN(relative_count * sizeof(Elf64_Rela), object->relocations[0].size);
	object->relocations[0].address += skip;
	object->relocations[0].size -= skip;
	return debug;
}

/* The loader's `struct r_debug`, by way of the program's own headers. */
static uint64_t find_debug(const struct remote_process *process)
{
	uint64_t headers = procfs_auxv(process->pid, AT_PHDR);
	uint64_t count = MIN(procfs_auxv(process->pid, AT_PHNUM), ENTRIES_MAX);
	/* The loader, when it is run as the program, has no PT_PHDR and no DT_DEBUG. */
	struct object program = { .process = process, .bias = headers - sizeof(Elf64_Ehdr) };
	Elf64_Phdr header;
	for (size_t i = 0; i < count; i++) {
		if (!process_read(process, headers + i * sizeof(header), &header, sizeof(header)))
			return 0;
		if (header.p_type == PT_PHDR)
			program.bias = headers - header.p_vaddr;
		if (header.p_type == PT_DYNAMIC)
			program.dynamic = program.bias + header.p_vaddr;
	}
	return read_dynamic(&program, NULL) ?: object_symbol(&program, "_r_debug").address;
}

GArray *objects_list(const struct remote_process *process)
{
	GArray *objects = g_array_new(false, false, sizeof(struct object));
	uint64_t at = process_word(process, find_debug(process) + offsetof(struct r_debug, r_map));
	struct link_map link;
	for (int i = 0; i < OBJECTS_MAX && process_read(process, at, &link, sizeof(link)); i++) {
		struct object object = { .process = process,
			                 .bias = link.l_addr,
			                 .dynamic = (uint64_t)link.l_ld };
		const struct mapping *mapping = mapping_at(process->mappings, object.dynamic);
		if (mapping && *mapping->path == '/') {
			object.path = mapping->path;
			read_dynamic(&object, NULL);
			g_array_append_val(objects, object);
		}
		at = (uint64_t)link.l_next;
	}
	return objects;
}

char *object_name(const struct object *object)
{
	return object->soname ? read_name(object, object->soname)
	                      : g_path_get_basename(object->path);
}

GPtrArray *object_needs(const struct object *object)
{
	GPtrArray *needs = g_ptr_array_new_with_free_func(g_free);
	struct object again = *object;

	read_dynamic(&again, needs);
	return needs;
}

/* The loader's last step is to guard the part that the object asks for, if it asks. */
bool object_is_relocated(const struct object *object)
{
	Elf64_Ehdr file;
	Elf64_Phdr header;

	if (!(mapping_at(object->process->mappings, object->dynamic)->protection & PROT_WRITE))
		return true;
	if (!process_read(object->process, object->bias, &file, sizeof(file)))
		return false;
	for (size_t i = 0; i < MIN(file.e_phnum, ENTRIES_MAX); i++) {
		if (!process_read(object->process, object->bias + file.e_phoff + i * sizeof(header),
		                  &header, sizeof(header)) ||
		    header.p_type == PT_GNU_RELRO)
			return false;
	}
	return true;
}

static uint32_t read_half(const struct object *object, uint64_t table, uint64_t index)
{
	uint32_t value;
	return process_read(object->process, table + 4 * index, &value, sizeof(value)) ? value : 0;
}

static bool read_symbol(const struct object *object, uint64_t index, Elf64_Sym *symbol,
                        char name[NAME_BYTES_MAX])
{
	memset(name, 0, NAME_BYTES_MAX);
	if (!process_read(object->process, object->symbols + index * sizeof(*symbol), symbol,
	                  sizeof(*symbol)))
		return false;
	process_read(object->process, object->strings + symbol->st_name, name, NAME_BYTES_MAX - 1);
	return true;
}

static bool defines(const struct object *object, uint64_t index, const char *wanted,
                    struct symbol *out)
{
	Elf64_Sym symbol;
	char name[NAME_BYTES_MAX];
	uint16_t version = 0;
	if (!read_symbol(object, index, &symbol, name) || strcmp(name, wanted) != 0 ||
	    symbol.st_shndx == SHN_UNDEF)
		return false;
	if (object->versions)
		process_read(object->process, object->versions + 2 * index, &version,
		             sizeof(version));
	if (version & VERSION_HIDDEN)
		return false;
	*out = (struct symbol){ object->bias + symbol.st_value, symbol.st_size,
		                ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC };
	return true;
}

static void find_by_gnu_hash(const struct object *object, const char *name, struct symbol *out)
{
	struct {
		uint32_t buckets, first_symbol, filter_words, filter_shift;
	} head;
	if (!process_read(object->process, object->gnu_hash, &head, sizeof(head)) || !head.buckets)
		return;
	uint32_t hash = 5381;
	for (const char *each = name; *each; each++)
		hash = hash * 33 + (uint8_t)*each;
	uint64_t buckets = object->gnu_hash + sizeof(head) + 8 * (uint64_t)head.filter_words;
	uint64_t index = read_half(object, buckets, hash % head.buckets);
	for (int i = 0; index && i < ENTRIES_MAX; i++, index++) {
		uint32_t link =
			read_half(object, buckets, head.buckets + index - head.first_symbol);
		if (((link | 1) == (hash | 1) && defines(object, index, name, out)) || link & 1)
			return;
	}
}

static void find_by_hash(const struct object *object, const char *name, struct symbol *out)
{
	uint32_t buckets = read_half(object, object->hash, 0), hash = 0;
	for (const char *each = name; *each; each++) {
		hash = (hash << 4) + (uint8_t)*each;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	uint64_t index = buckets ? read_half(object, object->hash, 2 + hash % buckets) : 0;
	for (int i = 0; index && i < ENTRIES_MAX && !defines(object, index, name, out); i++)
		index = read_half(object, object->hash, 2 + index + buckets);
}

struct symbol object_symbol(const struct object *object, const char *name)
{
	struct symbol symbol = { 0 };
	if (object->gnu_hash)
		find_by_gnu_hash(object, name, &symbol);
	else if (object->hash)
		find_by_hash(object, name, &symbol);
	return symbol;
}

struct symbol objects_symbol(const GArray *objects, const char *name)
{
	struct symbol symbol = { 0 };
	for (unsigned i = 0; i < objects->len && !symbol.address; i++)
		symbol = object_symbol(&g_array_index(objects, struct object, i), name);
	return symbol;
}

bool object_holds(const struct object *object, uint64_t address)
{
	const struct mapping *mapping = mapping_at(object->process->mappings, address);
	return mapping && !strcmp(mapping->path, object->path);
}

uint64_t object_find_code(const struct object *object, const char *bytes, size_t size)
{
	const GArray *mappings = object->process->mappings;
	uint8_t part[1 << 14];
	size_t budget = CODE_BYTES_MAX / sizeof(part);
	for (unsigned i = 0; i < mappings->len; i++) {
		const struct mapping *code = &g_array_index(mappings, struct mapping, i);
		if (!(code->protection & PROT_EXEC) || strcmp(code->path, object->path) != 0)
			continue;
		for (uint64_t at = code->start; at < code->end && budget;
		     at += sizeof(part) - size) {
			size_t length = MIN(sizeof(part), code->end - at);
			const uint8_t *match = process_read(object->process, at, part, length)
			                               ? memmem(part, length, bytes, size)
			                               : NULL;
			if (match)
				return at + (match - part);
			budget--;
		}
	}
	return 0;
}

/* For each symbol, one more than its place among `names` if the object imports it; else 0. */
static GArray *find_imports(const struct object *object, const char *const *names, size_t count)
{
	/* A GNU hash table leaves out the imports, which come first. The older kind counts all. */
	size_t listed = read_half(object, object->gnu_hash ?: object->hash, 1);
	size_t length = MIN(listed, SYMBOLS_MAX);
	g_autofree Elf64_Sym *symbols = g_new(Elf64_Sym, length);
	GArray *places = g_array_set_size(g_array_new(false, true, sizeof(uint8_t)), length);

	if (!process_read(object->process, object->symbols, symbols, length * sizeof(*symbols)))
		return places;
	for (size_t i = 0; i < length; i++) {
		char name[NAME_BYTES_MAX] = "";
		if (symbols[i].st_shndx == SHN_UNDEF)
			process_read(object->process, object->strings + symbols[i].st_name, name,
			             sizeof(name) - 1);
		for (size_t each = 0; *name && each < count; each++)
			if (*name == *names[each] && !strcmp(name, names[each]))
				g_array_index(places, uint8_t, i) = each + 1;
	}
	return places;
}

void object_each_slot(const struct object *object, const char *const *names, size_t count,
                      void (*found)(void *context, size_t name, uint64_t slot), void *context)
{
	g_autoptr(GArray) places = find_imports(object, names, count);

	for (size_t table = 0; table < G_N_ELEMENTS(object->relocations); table++) {
		size_t length =
			MIN(object->relocations[table].size / sizeof(Elf64_Rela), RELOCATIONS_MAX);
		g_autofree Elf64_Rela *entries = g_new(Elf64_Rela, length);
		if (!process_read(object->process, object->relocations[table].address, entries,
		                  length * sizeof(*entries)))
			continue;
		for (size_t i = 0; i < length; i++) {
			unsigned kind = ELF64_R_TYPE(entries[i].r_info);
			size_t symbol = ELF64_R_SYM(entries[i].r_info);
			if ((kind == R_X86_64_JUMP_SLOT || kind == R_X86_64_GLOB_DAT) &&
			    symbol < places->len && places->data[symbol])
				found(context, g_array_index(places, uint8_t, symbol) - 1,
				      object->bias + entries[i].r_offset);
		}
	}
}
