#include "capture/native/elf_file.h"

#include <glib.h>
#include <unistd.h>

enum {
	HEADERS_MAX = 1024,
	TABLE_BYTES_MAX = 128 << 20,
	SECTION_NAMES_MAX = 1 << 20,
};

static bool has_few_headers(int fd)
{
	Elf64_Ehdr header;

	/* A count of 0 stands for one that does not fit. */
	return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_phnum <= HEADERS_MAX &&
	       header.e_shnum && header.e_shnum <= HEADERS_MAX;
}

/* libdw reads every debug section that it knows, but these say nothing of functions and lines. */
static bool is_needless(const char *name)
{
	static const char *const starts[] = { ".debug_loc",   ".debug_mac",     ".debug_pub",
		                              ".debug_types", ".debug_aranges", ".zdebug",
		                              ".gnu.debuglto" };

	for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
		if (g_str_has_prefix(name, starts[i]))
			return true;
	}
	return false;
}

static size_t size_in_memory(const struct elf_file *file, const GElf_Shdr *header)
{
	Elf64_Chdr packed = { 0 };

	if (header->sh_flags & SHF_COMPRESSED &&
	    pread(file->fd, &packed, sizeof(packed), (off_t)header->sh_offset) < 0)
		return UINT32_MAX;
	return MIN(MAX(packed.ch_size, header->sh_size), UINT32_MAX);
}

static bool measure(struct elf_file *file)
{
	size_t names;
	GElf_Shdr header;

	if (elf_getshdrstrndx(file->elf, &names) ||
	    !gelf_getshdr(elf_getscn(file->elf, names), &header) ||
	    size_in_memory(file, &header) > SECTION_NAMES_MAX)
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const char *name = gelf_getshdr(section, &header)
		                           ? elf_strptr(file->elf, names, header.sh_name)
		                           : NULL;
		if (!name)
			return false;
		if (is_needless(name)) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		} else if (header.sh_type == SHT_NOBITS) {
			continue;
		} else if (strstr(name, "debug")) {
			file->debug_bytes += size_in_memory(file, &header);
		}
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM ||
		    header.sh_type == SHT_STRTAB || header.sh_type == SHT_NOTE ||
		    g_str_has_prefix(name, ".eh_frame"))
			file->table_bytes += size_in_memory(file, &header);
	}
	return file->table_bytes <= TABLE_BYTES_MAX;
}

void elf_file_init(struct elf_file *file, int fd)
{
	*file = (struct elf_file){ .fd = fd };
	elf_version(EV_CURRENT);
	if (fd >= 0 && has_few_headers(fd))
		file->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!file->elf || !measure(file))
		elf_file_deinit(file);
}

void elf_file_deinit(struct elf_file *file)
{
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
	*file = (struct elf_file){ .fd = -1 };
}

Elf_Scn *elf_file_section(const struct elf_file *file, unsigned type, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(file->elf, section)) &&
	       !(gelf_getshdr(section, header) && header->sh_type == type))
		continue;
	return section;
}
