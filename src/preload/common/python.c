#include "preload/common/python.h"

#include <link.h>
#include <string.h>

enum {
	PYTHONS_MAX = 8
};

static struct python pythons[PYTHONS_MAX];
static bool taken[PYTHONS_MAX];

/* Set when the program was linked with its Python, which is then never unloaded. */
__attribute__((weak, visibility("default"))) const char *Py_GetVersion(void);

struct image {
	uintptr_t inside; /* the address sought */
	uintptr_t bias, start, end;
	const ElfW(Dyn) * dynamic;
};

static int match_image(struct dl_phdr_info *info, size_t size, void *context)
{
	struct image *image = context;

	*image = (struct image){ image->inside, info->dlpi_addr, UINTPTR_MAX, 0, NULL };
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		uintptr_t start = image->bias + segment->p_vaddr;
		if (segment->p_type == PT_DYNAMIC)
			image->dynamic = (const void *)start;
		if (segment->p_type == PT_LOAD && start < image->start)
			image->start = start;
		if (segment->p_type == PT_LOAD && start + segment->p_memsz > image->end)
			image->end = start + segment->p_memsz;
	}
	return image->dynamic && image->inside >= image->start && image->inside < image->end;
}

static const void *dynamic_table(const struct image *image, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = image->dynamic; entry->d_tag != DT_NULL; entry++) {
		uintptr_t address = entry->d_un.d_ptr;
		/* glibc relocates these in place; musl does not. */
		if (entry->d_tag == tag)
			return (const void *)(address < image->start ? address + image->bias
			                                             : address);
	}
	return NULL;
}

/*
 * Not dlopen and dlsym: they allocate and lock, and this also runs for any library that happens
 * to lay out its condition variables as the GIL does, an allocator included.
 */
static void *image_symbol(const struct image *image, const char *name)
{
	const ElfW(Sym) *symbols = dynamic_table(image, DT_SYMTAB);
	const char *names = dynamic_table(image, DT_STRTAB);
	const uint32_t *gnu = dynamic_table(image, DT_GNU_HASH);
	const uint32_t *classic = dynamic_table(image, DT_HASH);
	uint32_t first = 0, end = classic ? classic[1] : 0;

	if (gnu && gnu[0]) {
		const uint32_t *buckets = (const void *)((const uintptr_t *)(gnu + 4) + gnu[2]);
		const uint32_t *chain = buckets + gnu[0];
		uint32_t hash = 5381;
		for (const char *c = name; *c; c++)
			hash = hash * 33 + *c;
		first = end = buckets[hash % gnu[0]];
		for (bool more = first >= gnu[1] && first; more; end++)
			more = !(chain[end - gnu[1]] & 1);
	}
	for (uint32_t i = first; symbols && names && i < end; i++)
		if (symbols[i].st_shndx != SHN_UNDEF && !strcmp(names + symbols[i].st_name, name))
			return (void *)(image->bias + symbols[i].st_value);
	return NULL;
}

void *python_symbol(const struct python *python, const char *name)
{
	struct image image = { .inside = python->start };
	return dl_iterate_phdr(match_image, &image) ? image_symbol(&image, name) : NULL;
}

static unsigned read_number(const char **text)
{
	unsigned number = 0;

	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number * 10 + (**text - '0');
	*text += **text == '.';
	return number;
}

static void describe(struct python *python, const struct image *image, const char *version)
{
	for (size_t i = 0; version[i] > ' ' && i + 1 < sizeof(python->version); i++)
		python->version[i] = version[i];
	python->major = read_number(&version);
	python->minor = read_number(&version);
	read_number(&version);
	python->free_threaded = image_symbol(image, "_Py_DecRefShared");
	python->runtime = (uintptr_t)image_symbol(image, "_PyRuntime");
	python->own_state = image_symbol(image, "PyGILState_GetThisThreadState");
	python->is_finalizing =
		image_symbol(image, "Py_IsFinalizing") ?: image_symbol(image, "_Py_IsFinalizing");
	python->current_state = image_symbol(image, "PyThreadState_GetUnchecked")
	                                ?: image_symbol(image, "_PyThreadState_UncheckedGet");

	/* Layouts still move in alphas and betas, and Py_TRACE_REFS and Py_STATS shift fields. */
	bool usual = *version != 'a' && *version != 'b' &&
	             !image_symbol(image, "PyModule_Create2TraceRefs") &&
	             !image_symbol(image, "_Py_stats");
	if (usual && python->own_state && python->is_finalizing && python->current_state)
		python->cpy.layout =
			cpy_layout_find(python->major, python->minor, python->free_threaded);
}

static const struct python *python_known(uintptr_t address)
{
	for (int i = 0; i < PYTHONS_MAX; i++)
		if (__atomic_load_n(&pythons[i].size, __ATOMIC_ACQUIRE) &&
		    python_holds(&pythons[i], address))
			return &pythons[i];
	return NULL;
}

static const struct python *python_add(const struct image *image, bool sees_dlclose)
{
	const char *(*get_version)(void) = image_symbol(image, "Py_GetVersion");
	if (!get_version || !image_symbol(image, "_PyRuntime"))
		return NULL;
	unsigned index = 0;
	while (__atomic_exchange_n(&taken[index], true, __ATOMIC_ACQUIRE))
		if (++index == PYTHONS_MAX)
			return NULL;

	struct python *python = &pythons[index];
	*python = (struct python){ 0 };
	describe(python, image, get_version());
	python->may_be_unloaded = sees_dlclose && get_version != Py_GetVersion;
	python->start = image->start;
	__atomic_store_n(&python->size, image->end - image->start, __ATOMIC_RELEASE);
	return python;
}

const struct python *python_at(uintptr_t address)
{
	struct image image = { .inside = address };

	/* A fork child knows its Python already, and so never needs the loader's lock. */
	return python_known(address)
	               ?: dl_iterate_phdr(match_image, &image) ? python_add(&image, true)
	                                                       : NULL;
}

const struct python *python_adopt(uintptr_t bias, uintptr_t start, uintptr_t end,
                                  const void *dynamic)
{
	return python_known((uintptr_t)dynamic)
	               ?: python_add(&(struct image){ start, bias, start, end, dynamic }, false);
}

void python_forget_unloaded(void (*forget)(const struct python *))
{
	for (int i = 0; i < PYTHONS_MAX; i++) {
		struct python *python = &pythons[i];
		if (!__atomic_load_n(&python->size, __ATOMIC_ACQUIRE) ||
		    python_holds(python, (uintptr_t)Py_GetVersion))
			continue;
		struct image image = { .inside = python->start };
		if (dl_iterate_phdr(match_image, &image) && image.start == python->start)
			continue;
		forget(python);
		if (__atomic_exchange_n(&python->size, 0, __ATOMIC_RELAXED))
			__atomic_store_n(&taken[i], false, __ATOMIC_RELEASE);
	}
}
