/*
 * What the ids in events stand for. Ids count from 1; id 0 and any id that was never defined give
 * a blank entry, so a look-up cannot fail. Strings are never NULL, are valid UTF-8 and belong to
 * the catalog, but may hold any character: escape them for the output at hand. A pointer to an
 * entry lasts until the next change to the catalog.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "runtimes/beam/threads.h"
#include "trace/resource.h"
#include "trace/stack_table.h"

/* The numbers are part of the file format. */
enum catalog_table {
	TABLE_PROCESS = 1,
	TABLE_RESOURCE = 2,
	TABLE_THREAD = 3,
	TABLE_FRAME = 4,
	TABLE_STACK = 5,
	TABLE_TEXT = 6,
	TABLE_COUNT,
};

/* Every entry is its numbers followed by its strings, so that one routine stores them all. */
struct process_entry {
	uint32_t pid, parent_pid;
	const char *name;
	/* Of one that waited for CPUs: words such as "launcher=taskset OpenMP=loaded
	 * OMP_PLACES=cores". */
	const char *settings;
};

enum resource_flag {
	GIL_SUBINTERPRETER = 1,
	GIL_FREE_THREADED = 2,
	GIL_OFF = 4,           /* a free-threaded build that ran without it */
	GIL_NO_STACKS = 8,     /* a version that treadle has no layout for */
	RESOURCE_SAMPLED = 16, /* waits for it start and end at samples, so they are estimates */
	GIL_BY_IMPORT = 128,   /* an import turned it on; `name` is the module, if that is known */
};

/*
 * Something that is waited for. One with an owner is one object. Objects of the other shapes come
 * and go by the million, so all that have the same entry may share it: see catalog_intern().
 */
struct resource_entry {
	uint32_t process;
	uint16_t flags, kind;
	union {
		const char *python; /* of a GIL: "3.12.1" */
		const char *type;   /* of anything else: "RLock", "LifoQueue", "TCP" */
	};
	const char *name; /* a variable or attribute, a path, a peer's address; or empty */
};

struct thread_entry {
	uint32_t process, tid;
	const char *name;    /* its threading.Thread name, or empty */
	const char *os_name; /* the kernel's */
};

enum frame_flag {
	FRAME_USER = 1,   /* outside the standard library and installed packages */
	FRAME_NATIVE = 2, /* `file` is a library, unless debug information gave a `line` */
};

struct frame_entry {
	uint32_t line, flags;
	const char *file, *function;
	const char *source; /* the text of the line, or empty */
};

struct text_entry {
	const char *text;
};

struct catalog;

struct catalog *catalog_create(void);
void catalog_destroy(struct catalog *catalog);

/* One more than the highest id. */
uint32_t catalog_size(const struct catalog *catalog, enum catalog_table table);
const void *catalog_get(const struct catalog *catalog, enum catalog_table table, uint32_t id);

/*
 * Adding and replacing copy the entry; a NULL string counts as empty. Past a table's limit the id
 * is 0. catalog_intern() reuses an equal entry; a frame's source is not compared.
 */
uint32_t catalog_add(struct catalog *catalog, enum catalog_table table, const void *entry);
uint32_t catalog_intern(struct catalog *catalog, enum catalog_table table, const void *entry);
void catalog_replace(struct catalog *catalog, enum catalog_table table, uint32_t id,
                     const void *entry);
/* Lets catalog_add() reuse the id of a process, GIL or thread that no kept event names. */
void catalog_release(struct catalog *catalog, enum catalog_table table, uint32_t id);
/*
 * For a catalog that goes to a file bit by bit, where an id never stands for two things: from now
 * on catalog_release() only frees the memory of an entry that has been encoded.
 */
void catalog_never_reuse(struct catalog *catalog);
void catalog_swap_table(struct catalog *a, struct catalog *b, enum catalog_table table);

/*
 * For a recording that keeps only its latest events (flight.h). Times are in seconds. From now on a
 * whole catalog is encoded with only the stacks used since `oldest`, and their frames.
 */
void catalog_set_age(struct catalog *catalog, uint32_t now, uint32_t oldest);
/* Notes that an event names the stack, and returns the number by which a file does. */
uint32_t catalog_use_stack(struct catalog *catalog, uint32_t stack);
/* A stack that a probe may name again, however much later, is pinned until it no longer can. */
void catalog_pin_stack(struct catalog *catalog, uint32_t stack, bool pinned);
uint32_t catalog_stack_count(const struct catalog *catalog);
/* Lets go of the stacks that are older than `oldest` and not pinned. */
void catalog_sweep_stacks(struct catalog *catalog);

/* A JSON object about the whole recording; docs/trace-format.md lists its keys. */
json_t *catalog_facts(const struct catalog *catalog);
/* Whether every time is a tick, as in a gil-log. */
bool catalog_counts_ticks(const struct catalog *catalog);
/* Adds a sentence, once, to the "notes" fact: something that could not be seen, and the remedy. */
G_GNUC_PRINTF(2, 3) void catalog_note(struct catalog *catalog, const char *format, ...);

/* Appends the entries changed since the last call, or with `all` every entry, to `out`. */
void catalog_encode(struct catalog *catalog, bool all, GByteArray *out);
bool catalog_decode(struct catalog *catalog, const uint8_t *data, size_t size);
/* Sets to 0 each id in an entry that is past the end of its table. False if there were any. */
bool catalog_drop_dangling(struct catalog *catalog);

#define CATALOG_GETTER(name, table)                                                                \
	static inline const struct name##_entry *catalog_##name(const struct catalog *catalog,     \
	                                                        uint32_t id)                       \
	{                                                                                          \
		return catalog_get(catalog, table, id);                                            \
	}
CATALOG_GETTER(process, TABLE_PROCESS)
CATALOG_GETTER(resource, TABLE_RESOURCE)
CATALOG_GETTER(thread, TABLE_THREAD)
CATALOG_GETTER(frame, TABLE_FRAME)
CATALOG_GETTER(stack, TABLE_STACK)
CATALOG_GETTER(text, TABLE_TEXT)

static inline const struct resource_traits *catalog_traits(const struct catalog *catalog,
                                                           uint32_t resource)
{
	return resource_traits(catalog_resource(catalog, resource)->kind);
}

static inline bool catalog_is_gil(const struct catalog *catalog, uint32_t resource)
{
	return resource && catalog_resource(catalog, resource)->kind == RESOURCE_GIL;
}

static inline bool catalog_is_main_thread(const struct catalog *catalog, uint32_t id)
{
	const struct thread_entry *thread = catalog_thread(catalog, id);

	return thread->tid == catalog_process(catalog, thread->process)->pid;
}

static inline struct beam_thread thread_in_erlang(const struct catalog *catalog, uint32_t id)
{
	const struct thread_entry *thread = catalog_thread(catalog, id);

	return beam_thread_named(catalog_process(catalog, thread->process)->name, thread->os_name);
}

/* The name to show: Python's, else the kernel's, else "thread". */
const char *catalog_thread_name(const struct catalog *catalog, uint32_t thread);
/* Whether a process of multiprocessing begins here. The frames outside it are its parent's. */
bool frame_starts_process(const struct frame_entry *frame);
/* The stack's innermost frame in the user's own code, else its innermost frame; 0 for stack 0. */
uint32_t catalog_site(const struct catalog *catalog, uint32_t stack);

static inline bool catalog_has_user_code(const struct catalog *catalog, uint32_t stack)
{
	return catalog_frame(catalog, catalog_site(catalog, stack))->flags & FRAME_USER;
}

/* Starts as zeros. It saves walking a deep stack again for each event. */
struct site_memo {
	struct {
		uint32_t stack, site;
	} recent[1024];
};

static inline uint32_t catalog_site_memo(const struct catalog *catalog, struct site_memo *memo,
                                         uint32_t stack)
{
	typeof(&memo->recent[0]) recent = &memo->recent[stack % G_N_ELEMENTS(memo->recent)];

	if (recent->stack != stack) {
		recent->stack = stack;
		recent->site = catalog_site(catalog, stack);
	}
	return recent->site;
}

/* A frame as "app.py:9", or "an unknown line" for 0. The caller frees it. */
char *catalog_place(const struct catalog *catalog, uint32_t frame);
/* A resource's name, else its type, else its kind: "cache_lock", "RLock". */
const char *catalog_object(const struct catalog *catalog, uint32_t resource);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)
