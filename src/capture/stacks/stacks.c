#include "capture/stacks/stacks.h"

#include <string.h>

#include "capture/stacks/source_lines.h"
#include "linux/remote_memory.h"

enum {
	ATTEMPTS = 4,
	PLANS = 32,
	KNOWN_FRAMES = 1 << 13,
	/* About a second's worth. Loops within loops could take far longer on corrupt memory. */
	READS_MAX = 1 << 26,
};

struct stacks {
	struct catalog *catalog;
	struct source_lines *source_lines;
	struct remote_memory *remote_memory;
	struct read_plan no_plan;
	unsigned reads_left;
	/* Both are caches in which a newcomer evicts whatever had its place. */
	struct plans {
		int pid;
		uint64_t state;
		struct read_plan walk, identify;
	} plans[PLANS];
	struct known_frame {
		uint64_t fingerprint;
		int pid;
		uint32_t frame;
	} known[KNOWN_FRAMES];
};

struct stacks *stacks_create(struct catalog *catalog)
{
	struct stacks *stacks = g_new0(struct stacks, 1);
	stacks->catalog = catalog;
	stacks->source_lines = source_lines_create();
	stacks->remote_memory = remote_memory_create();
	return stacks;
}

void stacks_destroy(struct stacks *stacks)
{
	source_lines_destroy(stacks->source_lines);
	remote_memory_destroy(stacks->remote_memory);
	g_free(stacks);
}

struct catalog *stacks_catalog(const struct stacks *stacks)
{
	return stacks->catalog;
}

static bool read_within_limit(void *context, uint64_t address, void *out, size_t size)
{
	struct stacks *stacks = context;
	if (!stacks->reads_left)
		return false;
	stacks->reads_left--;
	return remote_memory_read(stacks->remote_memory, address, out, size);
}

struct cpy stacks_reader(struct stacks *stacks, int pid, const struct cpy_layout *layout)
{
	stacks->no_plan.count = 0;
	remote_memory_begin(stacks->remote_memory, pid, &stacks->no_plan);
	stacks->reads_left = READS_MAX;
	return (struct cpy){ layout, read_within_limit, stacks };
}

void stacks_watch(struct stacks *stacks, int pid)
{
	source_lines_watch(stacks->source_lines, pid);
}

void stacks_forget(struct stacks *stacks, int pid)
{
	source_lines_forget(stacks->source_lines, pid);
}

static bool in_standard_library(const char *file)
{
	static const char *const homes[] = { "/lib/python3", "/lib64/python3" };
	for (size_t i = 0; i < G_N_ELEMENTS(homes); i++) {
		for (const char *at = file; (at = strstr(at, homes[i]));) {
			at += strlen(homes[i]);
			const char *rest = at + strspn(at, ".0123456789t");
			if (rest > at && (*rest == '/' || g_str_has_prefix(rest, "zip/")))
				return true;
		}
	}
	return false;
}

/* The script that an installer writes for a package's command, such as bin/gunicorn. */
static bool is_launcher(struct stacks *stacks, int pid, const struct cpy_place *place)
{
	const char *name = strrchr(place->file, '/');
	if (strcmp(place->function, "<module>") != 0 || !name || name - place->file < 3 ||
	    strncmp(name - 3, "bin", 3) != 0 || g_str_has_suffix(name, ".py"))
		return false;
	g_autofree char *source =
		source_lines_get(stacks->source_lines, pid, place->file, place->line);
	return source && g_str_has_prefix(source, "sys.exit(");
}

static bool is_users_own(struct stacks *stacks, int pid, const struct cpy_place *place)
{
	const char *file = place->file;
	/* `python -c` runs as "<string>", and so do the methods that dataclasses write. */
	if (*file == '<')
		return !g_str_has_prefix(file, "<frozen ") &&
		       !g_str_has_prefix(place->function, "__");
	return !strstr(file, "/site-packages/") && !strstr(file, "/dist-packages/") &&
	       !strstr(file, "/python/treadle/") && !in_standard_library(file) &&
	       !is_launcher(stacks, pid, place);
}

uint32_t stacks_frame(struct stacks *stacks, int pid, const struct cpy_place *place)
{
	struct frame_entry entry = {
		.line = MAX(place->line, 0),
		.flags = is_users_own(stacks, pid, place) ? FRAME_USER : 0,
		.file = place->file,
		.function = place->function,
	};
	uint32_t first_new = catalog_size(stacks->catalog, TABLE_FRAME);
	uint32_t frame = catalog_intern(stacks->catalog, TABLE_FRAME, &entry);
	/* Each frame's source is read once, so the files themselves need no cache. */
	if (frame && frame >= first_new) {
		g_autofree char *source =
			source_lines_get(stacks->source_lines, pid, entry.file, entry.line);
		entry.source = source;
		if (source)
			catalog_replace(stacks->catalog, TABLE_FRAME, frame, &entry);
	}
	return frame;
}

uint32_t stacks_left_out(struct stacks *stacks)
{
	struct frame_entry frame = { .function = "(outer frames left out)" };
	struct stack_entry stack = { 0, catalog_intern(stacks->catalog, TABLE_FRAME, &frame) };
	return catalog_intern(stacks->catalog, TABLE_STACK, &stack);
}

struct walk {
	int count;
	struct cpy_frame frames[CPY_FRAMES_MAX];
};

/* A running thread moves on within its innermost frame, which does not make the stack wrong. */
static bool walks_agree(const struct walk *a, const struct walk *b)
{
	if (a->count != b->count || a->count < 0)
		return false;
	for (int i = 0; i < a->count; i++) {
		if (a->frames[i].code != b->frames[i].code ||
		    (i && a->frames[i].offset != b->frames[i].offset))
			return false;
	}
	return true;
}

static uint32_t identify(struct stacks *stacks, int pid, const struct cpy *python,
                         struct cpy_frame frame)
{
	uint64_t fingerprint = cpy_fingerprint(python, &frame, 1);
	struct known_frame *known = &stacks->known[(fingerprint + pid) % KNOWN_FRAMES];
	if (known->fingerprint != fingerprint || known->pid != pid || !known->frame) {
		struct cpy_place place;
		if (!cpy_describe(python, frame, &place))
			return 0;
		*known =
			(struct known_frame){ fingerprint, pid, stacks_frame(stacks, pid, &place) };
	}
	return known->frame;
}

uint32_t stacks_of_frames(struct stacks *stacks, int pid, const struct cpy *python,
                          const struct cpy_frame *frames, int count, bool deeper)
{
	struct stack_entry entry = { .caller = deeper ? stacks_left_out(stacks) : 0 };
	while (count-- > 0) {
		entry.frame = identify(stacks, pid, python, frames[count]);
		entry.caller =
			entry.frame ? catalog_intern(stacks->catalog, TABLE_STACK, &entry) : 0;
		if (!entry.caller)
			return 0;
	}
	return entry.caller;
}

uint32_t stacks_sample(struct stacks *stacks, int pid, const struct cpy_layout *layout,
                       uint64_t state)
{
	if (!layout || !state)
		return 0;
	struct plans *plans = &stacks->plans[((state + pid) * 0x9e3779b97f4a7c15 >> 40) % PLANS];
	if (plans->pid != pid || plans->state != state) {
		plans->pid = pid;
		plans->state = state;
		plans->walk.count = plans->identify.count = 0;
	}

	const struct cpy python = { layout, remote_memory_read, stacks->remote_memory };
	struct walk walks[2];
	bool agreed = false, deeper;
	for (int attempt = 0; attempt < ATTEMPTS && !agreed; attempt++) {
		struct walk *walk = &walks[attempt % 2];
		remote_memory_begin(stacks->remote_memory, pid, &plans->walk);
		walk->count = cpy_walk(&python, state, walk->frames, CPY_FRAMES_MAX, &deeper);
		if (!plans->walk.count)
			return 0;
		agreed = attempt && walks_agree(&walks[0], &walks[1]);
	}
	if (!agreed)
		return 0;

	remote_memory_begin(stacks->remote_memory, pid, &plans->identify);
	return stacks_of_frames(stacks, pid, &python, walks[1].frames, walks[1].count, deeper);
}
