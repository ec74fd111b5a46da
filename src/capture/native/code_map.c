#include "capture/native/code_map.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"

/* One library can take the place of another as a program runs. */
#define MAPS_LAST NS_PER_S

enum {
	LIBRARIES_MAX = 128, /* each holds a descriptor or two */
	LIBRARY_BYTES_MAX = 256 << 20,
	PROCESSES_MAX = 256,
};

struct process_maps {
	GArray *mappings;
	uint64_t read_at;
};

struct code_map {
	GHashTable *libraries; /* by device, inode and path */
	GHashTable *processes; /* of struct process_maps, by pid */
	struct process_maps *maps;
	int id;
	uint64_t now;
};

static void maps_destroy(void *maps)
{
	g_array_unref(((struct process_maps *)maps)->mappings);
	g_free(maps);
}

struct code_map *code_map_create(void)
{
	struct code_map *map = g_new0(struct code_map, 1);

	map->libraries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
	                                       (GDestroyNotify)library_destroy);
	map->processes = g_hash_table_new_full(NULL, NULL, NULL, maps_destroy);
	return map;
}

void code_map_destroy(struct code_map *map)
{
	g_hash_table_unref(map->libraries);
	g_hash_table_unref(map->processes);
	g_free(map);
}

static void add_bytes(void *key, void *library, void *sum)
{
	*(size_t *)sum += library_bytes(library);
}

static bool has_too_many_libraries(const struct code_map *map)
{
	size_t bytes = 0;

	g_hash_table_foreach(map->libraries, add_bytes, &bytes);
	return bytes > LIBRARY_BYTES_MAX ||
	       (int)g_hash_table_size(map->libraries) > MIN(LIBRARIES_MAX, getdtablesize() / 16);
}

static gboolean is_stale(void *pid, void *maps, void *now)
{
	return *(uint64_t *)now - ((struct process_maps *)maps)->read_at >= MAPS_LAST;
}

void code_map_begin(struct code_map *map, int pid, int id, uint64_t now)
{
	if (map->now != now && has_too_many_libraries(map))
		g_hash_table_remove_all(map->libraries);
	map->id = id;
	map->now = now;
	map->maps = g_hash_table_lookup(map->processes, GINT_TO_POINTER(pid));
	if (map->maps && !is_stale(NULL, map->maps, &now))
		return;
	g_hash_table_foreach_remove(map->processes, is_stale, &now);
	if (g_hash_table_size(map->processes) == PROCESSES_MAX)
		g_hash_table_remove_all(map->processes);
	map->maps = g_memdup2(&(struct process_maps){ procfs_maps(id), now }, sizeof(*map->maps));
	g_hash_table_insert(map->processes, GINT_TO_POINTER(pid), map->maps);
}

bool code_map_refresh(struct code_map *map)
{
	if (map->maps->read_at == map->now)
		return false;
	g_array_unref(map->maps->mappings);
	*map->maps = (struct process_maps){ procfs_maps(map->id), map->now };
	return true;
}

static struct code_address locate(struct code_map *map, const struct mapping *mapping,
                                  uint64_t address)
{
	if (*mapping->path != '/' && strcmp(mapping->path, "[vdso]") != 0)
		return (struct code_address){ .address = address, .mapping = mapping };

	g_autofree char *key = g_strdup_printf("%x %" PRIx64 " %s", mapping->device, mapping->inode,
	                                       mapping->path);
	struct library *library = g_hash_table_lookup(map->libraries, key);
	if (!library) {
		library = library_create(map->id, mapping);
		g_hash_table_insert(map->libraries, g_steal_pointer(&key), library);
	}
	return (struct code_address){ address, mapping, library,
		                      address - library_bias(library, mapping) };
}

struct code_address code_map_find(struct code_map *map, uint64_t address)
{
	const struct mapping *mapping = mapping_at(map->maps->mappings, address);

	return mapping && mapping->protection & PROT_EXEC
	               ? locate(map, mapping, address)
	               : (struct code_address){ .address = address };
}

uint64_t code_map_address_of(struct code_map *map, const char *file, const char *symbol)
{
	for (guint i = 0; i < map->maps->mappings->len; i++) {
		const struct mapping *mapping =
			&g_array_index(map->maps->mappings, struct mapping, i);

		if (mapping->protection & PROT_EXEC && strstr(mapping->path, file)) {
			struct code_address code = locate(map, mapping, mapping->start);
			uint64_t address =
				code.library ? library_address_of(code.library, symbol) : 0;

			return address ? address + code.address - code.in_library : 0;
		}
	}
	return 0;
}

const char *code_map_variable(struct code_map *map, uint64_t address)
{
	const struct mapping *first = (const struct mapping *)map->maps->mappings->data;
	const struct mapping *mapping = mapping_at(map->maps->mappings, address);

	/* Zeroed variables go on past the file's end, into anonymous memory. */
	if (mapping && mapping > first && !mapping->inode)
		mapping--;
	for (const struct mapping *code = mapping; code && code >= first; code--) {
		if (code->inode == mapping->inode && code->inode && code->protection & PROT_EXEC) {
			struct code_address found = locate(map, code, address);

			return found.library ? library_symbol(found.library, found.in_library) : "";
		}
		if (code->inode != mapping->inode && code->inode)
			break;
	}
	return "";
}
