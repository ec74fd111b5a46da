#include "capture/kernel/symbols.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "linux/file_view.h"

/* Libraries are loaded and unloaded as a program runs. */
#define MAPS_LAST NS_PER_S
#define MAPS_RETRY (50 * NS_PER_MS)

enum {
	LIBRARIES_MAX = 64,
	PROCESSES_MAX = 64,
	/* Reading a larger table would hold up the recording. */
	TABLE_BYTES_MAX = 16 << 20,
};

struct symbol {
	uint64_t offset, size; /* in the file */
	const char *name;
};

struct library {
	GArray *symbols; /* by offset */
	GStringChunk *names;
};

struct mapping {
	uint64_t start, end, offset, inode;
	char *path, *key;
};

struct maps {
	GArray *mappings; /* the executable ones */
	uint64_t read_at;
};

struct symbols {
	struct catalog *catalog;
	GHashTable *libraries; /* by a mapping's key */
	GHashTable *processes; /* of maps, by id */
};

static void library_destroy(void *pointer)
{
	struct library *library = pointer;

	g_array_unref(library->symbols);
	g_string_chunk_free(library->names);
	g_free(library);
}

static void mapping_clear(void *pointer)
{
	struct mapping *mapping = pointer;

	g_free(mapping->path);
	g_free(mapping->key);
}

static void maps_destroy(void *maps)
{
	g_array_unref(((struct maps *)maps)->mappings);
	g_free(maps);
}

struct symbols *symbols_create(struct catalog *catalog)
{
	struct symbols *symbols = g_new0(struct symbols, 1);

	elf_version(EV_CURRENT);
	symbols->catalog = catalog;
	symbols->libraries =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, library_destroy);
	symbols->processes = g_hash_table_new_full(NULL, NULL, NULL, maps_destroy);
	return symbols;
}

void symbols_destroy(struct symbols *symbols)
{
	g_hash_table_unref(symbols->libraries);
	g_hash_table_unref(symbols->processes);
	g_free(symbols);
}

static bool read_header(Elf *elf, size_t section, GElf_Shdr *header)
{
	return gelf_getshdr(elf_getscn(elf, section), header) && header->sh_size <= TABLE_BYTES_MAX;
}

/* The full table if the file has one of a bearable size, else the exported symbols. */
static size_t find_table(Elf *elf)
{
	size_t found = 0;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr table, names;

		if (read_header(elf, elf_ndxscn(section), &table) &&
		    (table.sh_type == SHT_SYMTAB || (table.sh_type == SHT_DYNSYM && !found)) &&
		    read_header(elf, table.sh_link, &names) && !(names.sh_flags & SHF_COMPRESSED))
			found = elf_ndxscn(section);
	}
	return found;
}

static void read_symbols(struct library *library, Elf *elf)
{
	size_t index = find_table(elf);
	GElf_Shdr table, code;
	GElf_Sym entry;

	if (!index || !read_header(elf, index, &table))
		return;
	Elf_Data *data = elf_getdata(elf_getscn(elf, index), NULL);
	for (int i = 0; gelf_getsym(data, i, &entry); i++) {
		const char *name = elf_strptr(elf, table.sh_link, entry.st_name);

		if (GELF_ST_TYPE(entry.st_info) != STT_FUNC || !entry.st_size || !entry.st_shndx ||
		    !name || !gelf_getshdr(elf_getscn(elf, entry.st_shndx), &code))
			continue;
		struct symbol symbol = {
			.offset = entry.st_value - code.sh_addr + code.sh_offset,
			.size = entry.st_size,
			.name = g_string_chunk_insert_len(library->names, name, strnlen(name, 256)),
		};
		g_array_append_val(library->symbols, symbol);
	}
}

/* Of several names for one function, the shortest comes last and is the one found. */
static int by_offset(const void *a, const void *b)
{
	const struct symbol *left = a, *right = b;

	if (left->offset != right->offset)
		return left->offset < right->offset ? -1 : 1;
	return (int)strlen(right->name) - (int)strlen(left->name);
}

static const struct library *get_library(struct symbols *symbols, int pid,
                                         const struct mapping *mapping)
{
	struct library *library = g_hash_table_lookup(symbols->libraries, mapping->key);
	if (library)
		return library;

	library = g_new(struct library, 1);
	library->symbols = g_array_new(false, false, sizeof(struct symbol));
	library->names = g_string_chunk_new(1 << 16);
	if (g_hash_table_size(symbols->libraries) == LIBRARIES_MAX)
		g_hash_table_remove_all(symbols->libraries);
	g_hash_table_insert(symbols->libraries, g_strdup(mapping->key), library);

	struct file_view *view = file_view_create(pid);
	int fd = view ? file_view_open(view, mapping->path) : -1;
	g_clear_pointer(&view, file_view_destroy);
	struct stat file;
	if (fd < 0)
		return library;
	/* An upgrade may have put another file under that name. */
	if (!fstat(fd, &file) && file.st_ino == mapping->inode) {
		Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

		read_symbols(library, elf);
		elf_end(elf);
		g_array_sort(library->symbols, by_offset);
	}
	close(fd);
	return library;
}

static const char *find_symbol(const struct library *library, uint64_t offset)
{
	const struct symbol *symbols = (struct symbol *)library->symbols->data;
	size_t low = 0, high = library->symbols->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (symbols[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low && offset - symbols[low - 1].offset < symbols[low - 1].size
	               ? symbols[low - 1].name
	               : "";
}

static struct maps *read_maps(struct symbols *symbols, int pid, uint64_t now)
{
	struct maps *maps = g_new(struct maps, 1);
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
	g_autofree char *text = NULL;

	maps->read_at = now;
	maps->mappings = g_array_new(false, false, sizeof(struct mapping));
	g_array_set_clear_func(maps->mappings, mapping_clear);
	g_file_get_contents(path, &text, NULL, NULL);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		struct mapping mapping;
		char rights[5], device[16];
		int name = 0;

		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %15s %" SCNu64 " %n",
		           &mapping.start, &mapping.end, rights, &mapping.offset, device,
		           &mapping.inode, &name) != 6 ||
		    !strchr(rights, 'x') || line[name] != '/')
			continue;
		mapping.path = g_strdup(line + name);
		mapping.key =
			g_strdup_printf("%s %" PRIu64 " %s", device, mapping.inode, line + name);
		g_array_append_val(maps->mappings, mapping);
	}
	if (g_hash_table_size(symbols->processes) == PROCESSES_MAX)
		g_hash_table_remove_all(symbols->processes);
	g_hash_table_insert(symbols->processes, GINT_TO_POINTER(pid), maps);
	return maps;
}

static const struct mapping *find_mapping(const struct maps *maps, uint64_t address)
{
	for (guint i = 0; i < maps->mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(maps->mappings, struct mapping, i);

		if (mapping->start <= address && address < mapping->end)
			return mapping;
	}
	return NULL;
}

uint32_t symbols_frame(struct symbols *symbols, int pid, uint64_t address, uint64_t now)
{
	const struct maps *maps = g_hash_table_lookup(symbols->processes, GINT_TO_POINTER(pid));
	const struct mapping *mapping = maps ? find_mapping(maps, address) : NULL;

	if (!maps || now >= maps->read_at + (mapping ? MAPS_LAST : MAPS_RETRY))
		mapping = find_mapping(read_maps(symbols, pid, now), address);
	if (!mapping)
		return 0;

	struct frame_entry frame = {
		.flags = FRAME_NATIVE,
		.file = mapping->path,
		.function = find_symbol(get_library(symbols, pid, mapping),
		                        address - mapping->start + mapping->offset),
	};
	return catalog_intern(symbols->catalog, TABLE_FRAME, &frame);
}
