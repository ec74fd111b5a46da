#include "process/attach/image.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "process/attach/refusal.h"

enum {
	PAGE_BYTES = 4096,
	HEAD_BYTES = 1024, /* the headers and the build id */
};

/* In the ELF header's padding. It is written last, so only a whole image has it. */
static const char mark[EI_NIDENT - EI_PAD] = { 't', 'r', 'e', 'a', 'd', 'l', 'e' };

struct relocation {
	uint64_t offset, value;
	char *import; /* if set, `value` counts from it and not from the image */
	bool weak;
};

struct linked {
	const struct image *image;
	uint8_t *bytes;
	struct attach_link link;
};

static const char *const hook_names[HOOK_COUNT] = { HOOK_NAMES };

static bool lay_out(struct image *image, Elf *elf)
{
	size_t file_size;
	const char *file = elf_rawfile(elf, &file_size);
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_TLS || segment.p_offset + segment.p_filesz > file_size)
			return false;
		if (segment.p_type != PT_LOAD)
			continue;
		size_t end = (segment.p_vaddr + segment.p_memsz + PAGE_BYTES - 1) & -PAGE_BYTES;
		image->bytes = g_realloc(image->bytes, end);
		memset(image->bytes + image->size, 0, end - image->size);
		memcpy(image->bytes + segment.p_vaddr, file + segment.p_offset, segment.p_filesz);
		image->size = end;
		if (segment.p_flags & PF_W && !image->data_start)
			image->data_start = segment.p_vaddr & -PAGE_BYTES;
	}
	return image->data_start;
}

/* Gives the name too, or NULL past the table's end. */
static const char *symbol_at(Elf *elf, Elf_Scn *table, size_t index, GElf_Sym *symbol)
{
	GElf_Shdr header;
	if (!gelf_getshdr(table, &header) || !gelf_getsym(elf_getdata(table, NULL), index, symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol->st_name);
}

/* An old version of a function, which only the binaries that ask for it get. */
static bool is_hidden(Elf *elf, size_t index)
{
	enum {
		VERSION_HIDDEN = 0x8000
	};
	GElf_Shdr header;
	GElf_Versym version = 0;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_GNU_versym)
			gelf_getversym(elf_getdata(section, NULL), (int)index, &version);
	return version & VERSION_HIDDEN;
}

static void read_exports(struct image *image, Elf *elf, Elf_Scn *table)
{
	GElf_Sym symbol;
	const char *name;
	for (size_t i = 0; (name = symbol_at(elf, table, i, &symbol)); i++) {
		if (!strcmp(name, "treadle_attach"))
			image->entry = symbol.st_value;
		if (!strcmp(name, "treadle_attachment"))
			image->attachment = symbol.st_value;
		for (int hook = 0; hook < HOOK_COUNT; hook++) {
			if (!strcmp(name, hook_names[hook]) && !is_hidden(elf, i))
				image->hooks[hook] = symbol.st_value;
		}
	}
}

static bool read_relocations(struct image *image, Elf *elf, Elf_Scn *section, Elf_Scn *symbols)
{
	GElf_Rela entry;
	for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &entry); i++) {
		struct relocation relocation = { entry.r_offset, entry.r_addend, NULL, false };
		unsigned kind = GELF_R_TYPE(entry.r_info);
		GElf_Sym symbol;
		const char *name = symbol_at(elf, symbols, GELF_R_SYM(entry.r_info), &symbol);
		if (!name || (kind != R_X86_64_RELATIVE && kind != R_X86_64_GLOB_DAT &&
		              kind != R_X86_64_JUMP_SLOT && kind != R_X86_64_64))
			return false;
		relocation.value += symbol.st_value;
		if (*name && symbol.st_shndx == SHN_UNDEF) {
			relocation.import = g_strdup(name);
			relocation.weak = GELF_ST_BIND(symbol.st_info) == STB_WEAK;
		}
		g_array_append_val(image->relocations, relocation);
	}
	return true;
}

static bool read_probe(struct image *image, Elf *elf)
{
	enum {
		SECTION_RELR = 19, /* packed relocations, which the probe is linked without */
	};
	if (!elf || !lay_out(image, elf))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || header.sh_type == SECTION_RELR)
			return false;
		if (header.sh_type == SHT_DYNSYM)
			read_exports(image, elf, section);
		if (header.sh_type == SHT_RELA &&
		    !read_relocations(image, elf, section, elf_getscn(elf, header.sh_link)))
			return false;
	}
	return image->entry && image->attachment;
}

static void relocation_clear(void *relocation)
{
	g_free(((struct relocation *)relocation)->import);
}

struct image *image_create(enum linkage linkage, GError **error)
{
	g_autofree char *path = preload_path("probe", linkage, error);
	if (!path)
		return NULL;
	struct image *image = g_new0(struct image, 1);
	image->relocations = g_array_new(false, false, sizeof(struct relocation));
	g_array_set_clear_func(image->relocations, relocation_clear);

	elf_version(EV_CURRENT);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!read_probe(image, elf)) {
		(void)error_set(error,
		                "%s is not a probe that treadle can load\nInstall treadle again.",
		                path);
		g_clear_pointer(&image, image_destroy);
	}
	elf_end(elf);
	if (fd >= 0)
		close(fd);
	return image;
}

void image_destroy(struct image *image)
{
	g_array_unref(image->relocations);
	g_free(image->bytes);
	g_free(image);
}

static bool is_probe(const struct remote_process *process, const struct mapping *mapping)
{
	char found[sizeof(mark)];
	if (*mapping->path)
		return strstr(mapping->path, "/libtreadle-probe");
	return mapping->protection == (PROT_READ | PROT_EXEC) &&
	       process_read(process, mapping->start + EI_PAD, found, sizeof(found)) &&
	       !memcmp(found, mark, sizeof(mark));
}

uint64_t image_find(const struct image *image, const struct remote_process *process,
                    bool *preloaded)
{
	for (unsigned i = 0; i < process->mappings->len; i++) {
		const struct mapping *mapping =
			&g_array_index(process->mappings, struct mapping, i);
		uint8_t head[HEAD_BYTES - EI_NIDENT];
		if (is_probe(process, mapping) &&
		    process_read(process, mapping->start + EI_NIDENT, head, sizeof(head)) &&
		    !memcmp(head, image->bytes + EI_NIDENT, sizeof(head))) {
			*preloaded = *mapping->path;
			return mapping->start;
		}
	}
	*preloaded = false;
	return 0;
}

bool image_any_holds(const struct remote_process *process, uint64_t address)
{
	const struct mapping *mapping = mapping_at(process->mappings, address);
	return mapping && is_probe(process, mapping);
}

static void store(uint8_t *bytes, uint64_t offset, uint64_t word)
{
	memcpy(bytes + offset, &word, sizeof(word));
}

/* Returns the name of a symbol that is missing, or NULL. */
static const char *resolve(struct linked *linked, const GArray *libraries, const GArray *all)
{
	const GArray *relocations = linked->image->relocations;
	unsigned indirect = 0;
	for (unsigned i = 0; i < relocations->len; i++) {
		const struct relocation *each = &g_array_index(relocations, struct relocation, i);
		if (!each->import)
			continue;
		struct symbol symbol = objects_symbol(libraries, each->import);
		if ((!symbol.address && !each->weak) ||
		    (symbol.indirect && indirect == ATTACH_INDIRECT))
			return each->import;
		store(linked->bytes, each->offset, symbol.address + each->value);
		if (symbol.indirect) {
			linked->link.indirect[indirect].slot = each->offset;
			linked->link.indirect[indirect++].resolver = symbol.address;
		}
	}
	for (int hook = 0; hook < HOOK_COUNT; hook++) {
		linked->link.next[hook] = objects_symbol(all, hook_names[hook]).address;
		if (!linked->link.next[hook] && hook < GIL_HOOK_COUNT)
			return hook_names[hook];
	}
	linked->link.getcpuclockid = objects_symbol(libraries, "pthread_getcpuclockid").address;
	return linked->link.getcpuclockid ? NULL : "pthread_getcpuclockid";
}

struct linked *image_link(const struct image *image, const GArray *libraries, const GArray *all,
                          GError **error)
{
	struct linked *linked = g_new0(struct linked, 1);
	linked->image = image;
	linked->bytes = g_memdup2(image->bytes, image->size);
	const char *missing = resolve(linked, libraries, all);
	if (missing) {
		(void)refuse(error, g_array_index(all, struct object, 0).process->pid,
		             "its C library has no %s\n" START_IT_INSTEAD, missing);
		g_clear_pointer(&linked, linked_destroy);
	}
	return linked;
}

void linked_destroy(struct linked *linked)
{
	g_free(linked->bytes);
	g_free(linked);
}

bool linked_write(struct linked *linked, const struct remote_process *process, uint64_t base)
{
	const struct image *image = linked->image;
	for (unsigned i = 0; i < image->relocations->len; i++) {
		const struct relocation *each =
			&g_array_index(image->relocations, struct relocation, i);
		if (!each->import)
			store(linked->bytes, each->offset, base + each->value);
	}
	struct attach_link link = linked->link;
	link.data_start = base + image->data_start;
	link.data_size = image->size - image->data_start;
	for (unsigned i = 0; i < ATTACH_INDIRECT && link.indirect[i].slot; i++)
		link.indirect[i].slot += base;
	memcpy(linked->bytes + image->attachment + offsetof(struct attachment, link), &link,
	       sizeof(link));

	/* Fresh memory is zero already, and untouched pages cost the program nothing. */
	static const uint8_t zeros[PAGE_BYTES];
	for (size_t at = 0; at < image->size; at += PAGE_BYTES) {
		if (memcmp(linked->bytes + at, zeros, PAGE_BYTES) != 0 &&
		    !process_write(process, base + at, linked->bytes + at, PAGE_BYTES))
			return false;
	}
	return process_write(process, base + EI_PAD, mark, sizeof(mark));
}
