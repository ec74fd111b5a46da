#include "capture/native/library.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libiberty/demangle.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/native/elf_file.h"
#include "linux/fatal_calls.h"
#include "linux/file_view.h"

enum {
	NAME_BYTES_MAX = 256,
	MANGLED_BYTES_MAX = 2048,
	NESTING_MAX = 64,
	PLACES_MAX = 1 << 15,
	RANGES_MAX = 1 << 21,
};

/* Addresses that belong to a symbol, or to a unit of debug information. */
struct range {
	uint64_t start, end;
	const char *name;
	uint64_t key; /* a unit's offset; of a function's several names, the highest is shown */
};

struct library {
	struct elf_file file;
	struct elf_file debug;  /* a separate file of debug information */
	struct elf_file shared; /* what dwz moved out of that */
	int pid;                /* whose rights open them */
	bool wants_lines;
	GArray *symbols, *units; /* of struct range, by address; NULL until needed */
	Dwarf *dwarf, *shared_dwarf;
	Dwarf_CFI *frames;
	GHashTable *places; /* by address */
	GStringChunk *strings;
};

static int open_for(int pid, const char *path)
{
	struct file_view *view = file_view_create(pid);
	int fd = view ? file_view_open(view, path) : -1;

	g_clear_pointer(&view, file_view_destroy);
	return fd;
}

/* The kernel's own library is the same in every process, so ours stands for it. */
static int open_vdso(void)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	int fd = header ? UNLESS_FATAL(memfd_create, memfd_create("vdso", MFD_CLOEXEC)) : -1;

	if (fd >= 0)
		(void)!write(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
	return fd;
}

/* An upgrade may have put another file under that name. /proc may still have the old one. */
static int open_mapped(int pid, const struct mapping *mapping)
{
	g_autofree char *range = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
	                                         mapping->start, mapping->end);
	g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
	const char *const links[] = { range, program };
	int fd = open_for(pid, mapping->path);
	struct stat file;

	if (fd >= 0 && !fstat(fd, &file) && file.st_ino == mapping->inode)
		return fd;
	if (fd >= 0)
		close(fd);
	for (size_t i = 0; i < G_N_ELEMENTS(links); i++) {
		if (!stat(links[i], &file) && S_ISREG(file.st_mode) &&
		    file.st_ino == mapping->inode)
			return open(links[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	}
	return -1;
}

struct library *library_create(int pid, const struct mapping *mapping)
{
	struct library *library = g_new0(struct library, 1);

	library->pid = pid;
	library->debug.fd = library->shared.fd = -1;
	/* Its debug package is often installed, slow to unpack, and never holds the answer. */
	library->wants_lines = !mapping_is_libc(mapping);
	library->places = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	library->strings = g_string_chunk_new(4096);
	elf_file_init(&library->file,
	              *mapping->path == '/' ? open_mapped(pid, mapping) : open_vdso());

	const uint8_t *id;
	ssize_t size = library->file.elf
	                       ? dwelf_elf_gnu_build_id(library->file.elf, (const void **)&id)
	                       : 0;
	if (size > 1 && size <= NAME_BYTES_MAX / 4) {
		g_autoptr(GString) path = g_string_new("/usr/lib/debug/.build-id/");

		for (ssize_t i = 0; i < size; i++)
			g_string_append_printf(path, i ? "%02x" : "%02x/", id[i]);
		elf_file_init(&library->debug, open_for(pid, g_string_append(path, ".debug")->str));
	}
	library->frames = dwarf_getcfi_elf(library->file.elf);
	return library;
}

void library_destroy(struct library *library)
{
	g_clear_pointer(&library->symbols, g_array_unref);
	g_clear_pointer(&library->units, g_array_unref);
	g_hash_table_unref(library->places);
	g_string_chunk_free(library->strings);
	dwarf_cfi_end(library->frames);
	dwarf_end(library->dwarf);
	dwarf_end(library->shared_dwarf);
	elf_file_deinit(&library->shared);
	elf_file_deinit(&library->debug);
	elf_file_deinit(&library->file);
	g_free(library);
}

static const struct elf_file *fullest_file(const struct library *library)
{
	return library->debug.elf ? &library->debug : &library->file;
}

size_t library_bytes(const struct library *library)
{
	return library->file.table_bytes + library->debug.table_bytes +
	       (library->dwarf ? fullest_file(library)->debug_bytes + library->shared.debug_bytes
	                       : 0);
}

uint64_t library_bias(const struct library *library, const struct mapping *mapping)
{
	GElf_Phdr segment;

	/* Neighbouring segments can share a page of the file, but not their protection. */
	for (int i = 0; gelf_getphdr(library->file.elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD &&
		    !(segment.p_flags & PF_X) == !(mapping->protection & PROT_EXEC) &&
		    mapping->offset + getpagesize() > segment.p_offset &&
		    mapping->offset < segment.p_offset + segment.p_filesz)
			return mapping->start - mapping->offset + segment.p_offset -
			       segment.p_vaddr;
	}
	return mapping->start - mapping->offset;
}

static int by_start(const void *a, const void *b)
{
	const struct range *left = a, *right = b;

	if (left->start != right->start)
		return left->start < right->start ? -1 : 1;
	return (left->key > right->key) - (left->key < right->key);
}

static const struct range *find_range(const GArray *array, uint64_t address)
{
	const struct range *ranges = (const struct range *)array->data;
	size_t low = 0, high = array->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (ranges[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && address < ranges[low - 1].end ? &ranges[low - 1] : NULL;
}

static const GArray *symbols_of(struct library *library)
{
	if (library->symbols)
		return library->symbols;

	const struct elf_file *file = fullest_file(library);
	GElf_Shdr header;
	GElf_Sym symbol;
	Elf_Scn *table = elf_file_section(file, SHT_SYMTAB, &header)
	                         ?: elf_file_section(file = &library->file, SHT_DYNSYM, &header);
	Elf_Data *data = elf_getdata(table, NULL);

	library->symbols = g_array_new(false, false, sizeof(struct range));
	for (int i = 0; i < RANGES_MAX && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
		int type = GELF_ST_TYPE(symbol.st_info);

		if (name && symbol.st_size && symbol.st_shndx &&
		    (type == STT_FUNC || type == STT_OBJECT)) {
			struct range range = { symbol.st_value, symbol.st_value + symbol.st_size,
				               name, strspn(name, "_") ? 0 : 1 };

			range.key += 2 * (GELF_ST_BIND(symbol.st_info) != STB_LOCAL);
			g_array_append_val(library->symbols, range);
		}
	}
	g_array_sort(library->symbols, by_start);
	return library->symbols;
}

/* Demangled without its parameters, and without the version of a symbol. */
static const char *readable(struct library *library, const char *symbol)
{
	g_autofree char *bare = g_strndup(symbol, MIN(strcspn(symbol, "@"), MANGLED_BYTES_MAX));
	g_autofree char *plain = rust_demangle(bare, 0) ?: cplus_demangle_v3(bare, 0);
	char *name = plain ?: bare;

	/* The compiler numbers a function's static variables, as in "lock.0". */
	char *dot = plain ? NULL : strchr(name, '.');
	if (dot && g_ascii_isdigit(dot[1]))
		*dot = '\0';
	name[strnlen(name, NAME_BYTES_MAX)] = '\0';
	return g_string_chunk_insert_const(library->strings, name);
}

const char *library_symbol(struct library *library, uint64_t address)
{
	const struct range *symbol = find_range(symbols_of(library), address);

	return symbol ? readable(library, symbol->name) : "";
}

uint64_t library_symbol_start(struct library *library, uint64_t address)
{
	const struct range *symbol = find_range(symbols_of(library), address);

	return symbol ? symbol->start : 0;
}

uint64_t library_address_of(struct library *library, const char *name)
{
	const GArray *symbols = symbols_of(library);

	for (guint i = 0; i < symbols->len; i++) {
		if (!strcmp(g_array_index(symbols, struct range, i).name, name))
			return g_array_index(symbols, struct range, i).start;
	}
	return 0;
}

/* Left to itself, libdw would open the shared file with our rights. */
static void read_dwarf(struct library *library)
{
	const struct elf_file *file = fullest_file(library);
	const char *shared;
	const void *id;

	if (!library->wants_lines || !file->debug_bytes ||
	    file->debug_bytes > ELF_DEBUG_BYTES_MAX ||
	    !(library->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL)) ||
	    dwelf_dwarf_gnu_debugaltlink(library->dwarf, &shared, &id) <= 0)
		return;
	elf_file_init(&library->shared, open_for(library->pid, shared));
	if (library->shared.elf && library->shared.debug_bytes <= ELF_DEBUG_BYTES_MAX)
		library->shared_dwarf = dwarf_begin_elf(library->shared.elf, DWARF_C_READ, NULL);
	if (library->shared_dwarf)
		dwarf_setalt(library->dwarf, library->shared_dwarf);
	else
		g_clear_pointer(&library->dwarf, dwarf_end);
}

/* libdw's own look-up needs .debug_aranges, which clang and Go do not write. */
static const GArray *units_of(struct library *library)
{
	if (library->units)
		return library->units;

	Dwarf_Die unit;
	library->units = g_array_new(false, false, sizeof(struct range));
	read_dwarf(library);
	for (Dwarf_CU *each = NULL; library->dwarf && !dwarf_get_units(library->dwarf, each, &each,
	                                                               NULL, NULL, &unit, NULL);) {
		struct range range = { .key = dwarf_dieoffset(&unit) };
		Dwarf_Addr base;

		for (ptrdiff_t at = 0;
		     library->units->len < RANGES_MAX &&
		     (at = dwarf_ranges(&unit, at, &base, &range.start, &range.end)) > 0;) {
			/* The linker moves discarded code to address 0. */
			if (range.start)
				g_array_append_val(library->units, range);
		}
	}
	g_array_sort(library->units, by_start);
	return library->units;
}

static void set_line(struct library *library, GArray *places, Dwarf_Die *unit, const char *file,
                     uint32_t line)
{
	struct code_place *place = &g_array_index(places, struct code_place, places->len - 1);
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));

	if (!file || !line)
		return;
	g_autofree char *whole =
		folder && *folder == '/' ? g_canonicalize_filename(file, folder) : g_strdup(file);
	place->file = g_string_chunk_insert_const(library->strings, whole);
	place->line = line;
}

static void add_inlined(struct library *library, GArray *places, Dwarf_Die *unit, Dwarf_Die *call)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file = 0, line = 0;
	Dwarf_Files *files;

	dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file);
	dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
	if (!dwarf_getsrcfiles(unit, &files, NULL))
		set_line(library, places, unit, dwarf_filesrc(files, file, NULL, NULL), line);

	const char *name =
		dwarf_formstring(dwarf_attr_integrate(call, DW_AT_linkage_name, &attribute))
			?: dwarf_diename(call);
	g_array_append_vals(places,
	                    &(struct code_place){ .function = readable(library, name ?: "") }, 1);
}

/* True when a child of `scope` holds the address. dwarf_getscopes() stops at one inlined call. */
static bool descend(struct library *library, GArray *places, Dwarf_Die *unit, Dwarf_Die *scope,
                    uint64_t address, int depth)
{
	Dwarf_Die child;

	if (depth == NESTING_MAX || dwarf_child(scope, &child))
		return false;
	do {
		int tag = dwarf_tag(&child);
		bool code = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
		            tag == DW_TAG_lexical_block;
		bool holds = code && dwarf_haspc(&child, address) > 0;

		if (holds && tag == DW_TAG_inlined_subroutine)
			add_inlined(library, places, unit, &child);
		/* A lambda or an OpenMP region is described inside a function that does not hold
		 * it. */
		bool nests = code || tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
		             tag == DW_TAG_class_type;
		if ((nests && descend(library, places, unit, &child, address, depth + 1)) || holds)
			return true;
	} while (!dwarf_siblingof(&child, &child));
	return false;
}

static void place_clear(void *place)
{
	g_free(((struct code_place *)place)->source);
}

GArray *library_places(struct library *library, uint64_t address)
{
	GArray *places = g_hash_table_lookup(library->places, (void *)address);
	if (places)
		return places;

	const struct range *range = find_range(units_of(library), address);
	Dwarf_Die unit;
	int number = 0;

	places = g_array_new(false, false, sizeof(struct code_place));
	g_array_set_clear_func(places, place_clear);
	g_array_append_vals(
		places, &(struct code_place){ .function = library_symbol(library, address) }, 1);
	if (range && dwarf_offdie(library->dwarf, range->key, &unit)) {
		Dwarf_Line *line = dwarf_getsrc_die(&unit, address);

		descend(library, places, &unit, &unit, address, 0);
		if (line && !dwarf_lineno(line, &number))
			set_line(library, places, &unit, dwarf_linesrc(line, NULL, NULL), number);
	}
	if (g_hash_table_size(library->places) == PLACES_MAX)
		g_hash_table_remove_all(library->places);
	g_hash_table_insert(library->places, (void *)address, places);
	return places;
}

Dwarf_Frame *library_frame(struct library *library, uint64_t address)
{
	Dwarf_Frame *frame;

	if (!dwarf_cfi_addrframe(library->frames, address, &frame))
		return frame;
	/* Go has only .debug_frame. */
	if (!library->frames && units_of(library) &&
	    !dwarf_cfi_addrframe(dwarf_getcfi(library->dwarf), address, &frame))
		return frame;
	return NULL;
}
