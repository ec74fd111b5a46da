#include "capture/stacks/wait_objects.h"

#include <string.h>

#include "base/units.h"
#include "linux/procfs.h"

/* A search takes some tens of microseconds. They are rationed, after a first supply. */
#define SEARCH_EVERY (10 * NS_PER_MS)
/* After a pause this long, another object may have taken the address. */
#define DOUBT_AFTER (100 * NS_PER_MS)
#define LIST_AT_LEAST_EVERY (5 * NS_PER_S)

enum {
	SEARCHES_AT_ONCE = 2000,
	/* The thread may have moved on before its frames are searched, so it gets more chances. */
	SEARCHES_AN_OBJECT = 16,
	KNOWN_STACKS = 1 << 10,
};

/* What a stack alone says. */
struct wait_kind {
	enum resource_kind kind;
	const char *type;
	bool bare;    /* the wait is for the lock itself, whatever object is further out */
	bool certain; /* a frame has said what it is for, so the lock's type says no more */
};

struct object_key {
	uint64_t address; /* for a semaphore that processes share, its file's inode */
	int pid;          /* 0 for such a semaphore */
	enum resource_kind kind;
};

struct object {
	struct object_key key;
	uint32_t resource, frame;
	uint32_t waiters, searches;
	uint64_t changed_at; /* when the first waiter came, or any left */
	uint64_t listed_until;
	/* As the latest search found it. */
	uint64_t address;
	enum cpy_lock_form form;
};

struct wait_objects {
	struct stacks *stacks;
	struct catalog *catalog;
	GHashTable *by_key, *by_resource; /* the second owns the objects */
	GHashTable *inodes;               /* object_key to object_key */
	uint64_t searched_until;
	/* For kinds that share entries. A newcomer evicts whatever had its place. */
	struct known_stack {
		uint32_t process, stack, site; /* a stack's id may come to stand for another */
		uint32_t resource, searches;
	} known[KNOWN_STACKS];
};

static guint hash_key(gconstpointer data)
{
	const struct object_key *key = data;
	return (key->address + key->pid + key->kind) * 0x9e3779b97f4a7c15 >> 32;
}

static gboolean keys_equal(gconstpointer a, gconstpointer b)
{
	return !memcmp(a, b, sizeof(struct object_key));
}

struct wait_objects *wait_objects_create(struct stacks *stacks)
{
	struct wait_objects *objects = g_new0(struct wait_objects, 1);
	objects->stacks = stacks;
	objects->catalog = stacks_catalog(stacks);
	objects->by_key = g_hash_table_new(hash_key, keys_equal);
	objects->by_resource = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	objects->inodes = g_hash_table_new_full(hash_key, keys_equal, g_free, g_free);
	return objects;
}

void wait_objects_destroy(struct wait_objects *objects)
{
	g_hash_table_unref(objects->by_key);
	g_hash_table_unref(objects->by_resource);
	g_hash_table_unref(objects->inodes);
	g_free(objects);
}

static const struct frame_entry *innermost(const struct catalog *catalog, uint32_t stack)
{
	return catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
}

/* SimpleQueue is written in C, so only the line that calls it tells it from a lock. */
static bool gets_an_item(const char *source)
{
	if (g_str_has_prefix(source, "with ") || strstr(source, "acquire"))
		return false;
	return strstr(source, ".get(") || strstr(source, ".get,") || strstr(source, "= get(");
}

static struct wait_kind kind_of(const struct catalog *catalog, const struct python_wait *wait)
{
	static const enum resource_kind kinds[] = {
		[CPY_AWAITS_UNSEEN] = RESOURCE_LOCK,
		[CPY_AWAITS_LOCK] = RESOURCE_LOCK,
		[CPY_AWAITS_IMPORT] = RESOURCE_LOCK,
		[CPY_AWAITS_CONDITION] = RESOURCE_CONDITION,
		[CPY_AWAITS_EVENT] = RESOURCE_EVENT,
		[CPY_AWAITS_SEMAPHORE] = RESOURCE_POOL,
		[CPY_AWAITS_BARRIER] = RESOURCE_BARRIER,
		[CPY_AWAITS_ITEM] = RESOURCE_QUEUE,
		[CPY_AWAITS_ROOM] = RESOURCE_FULL_QUEUE,
		[CPY_AWAITS_FUTURE] = RESOURCE_FUTURE,
		[CPY_AWAITS_END] = RESOURCE_JOIN,
		[CPY_AWAITS_POOL] = RESOURCE_POOL,
	};
	if (cpy_locked_object(wait->layout, wait->lock))
		return (struct wait_kind){ RESOURCE_OBJECT_LOCK, "object", true, false };
	/* Condition.wait() ends by taking its lock back, which for an RLock adds no frame. */
	const char *source = innermost(catalog, wait->stack)->source;
	if (strstr(source, "._acquire_restore("))
		return (struct wait_kind){ RESOURCE_LOCK, "RLock", true, false };

	enum cpy_awaited awaited = CPY_AWAITS_UNSEEN;
	const char *type = NULL;
	for (uint32_t stack = wait->stack; stack; stack = catalog_stack(catalog, stack)->caller) {
		const struct frame_entry *frame = innermost(catalog, stack);
		const struct cpy_wait_step *step =
			cpy_wait_step(awaited, frame->file, frame->function);
		if (!step)
			break;
		awaited = step->outer;
		type = step->type ?: type;
	}
	if (wait->counts && kinds[awaited] == RESOURCE_LOCK)
		return (struct wait_kind){ RESOURCE_POOL, "multiprocessing.Semaphore", true,
			                   false };
	bool certain = awaited != CPY_AWAITS_UNSEEN && awaited != CPY_AWAITS_LOCK;
	if (awaited == CPY_AWAITS_UNSEEN && gets_an_item(source))
		awaited = CPY_AWAITS_ITEM;
	const char *bare_type = awaited == CPY_AWAITS_ITEM  ? "SimpleQueue"
	                        : awaited == CPY_AWAITS_END ? "Thread"
	                                                    : "lock";
	return (struct wait_kind){ kinds[awaited], type ?: bare_type, !type, certain };
}

static struct cpy_blocker blocker_of(const struct python_wait *wait, struct wait_kind kind)
{
	return (struct cpy_blocker){ wait->lock,
		                     kind.bare ? cpy_locked_object(wait->layout, wait->lock)
		                               : wait->object };
}

static bool may_search(struct wait_objects *objects, const struct python_wait *wait, uint64_t now)
{
	if (!wait->layout || objects->searched_until > now + SEARCHES_AT_ONCE * SEARCH_EVERY)
		return false;
	objects->searched_until = MAX(objects->searched_until, now) + SEARCH_EVERY;
	return true;
}

/* Otherwise only the way that it is used tells, which a process that has hung no longer shows. */
static bool is_plainly_a_pool(const struct cpy_variable *variable)
{
	g_autofree char *name = g_ascii_strdown(variable->name, -1);
	return g_str_equal(variable->type, "LifoQueue") && g_str_has_suffix(name, "pool");
}

/* The entry's strings point into `variable`. False when the process did not show the object. */
static bool describe(struct wait_objects *objects, const struct python_wait *wait,
                     struct wait_kind kind, struct cpy_variable *variable,
                     struct resource_entry *entry)
{
	static const struct {
		enum resource_kind kind;
		const char *type;
	} forms[] = {
		[CPY_LOCK] = { RESOURCE_LOCK, "Lock" },
		[CPY_RLOCK] = { RESOURCE_LOCK, "RLock" },
		[CPY_SIMPLE_QUEUE] = { RESOURCE_QUEUE, "SimpleQueue" },
		[CPY_PROCESS_LOCK] = { RESOURCE_LOCK, "multiprocessing.Lock" },
		[CPY_PROCESS_SEMAPHORE] = { RESOURCE_POOL, "multiprocessing.Semaphore" },
	};
	struct cpy python = stacks_reader(objects->stacks, wait->pid, wait->layout);
	cpy_find_variable(&python, wait->state, blocker_of(wait, kind), variable);
	if (!variable->object)
		return false;
	/* The wait may be over, and the object freed: it must look like what the stack promised. */
	if (!kind.bare && !strstr(variable->type, kind.type) &&
	    (!wait->state || cpy_awaited_object(&python, wait->state) != wait->object))
		return false;
	entry->name = variable->name;
	if (!variable->form)
		entry->type = variable->type;
	else if (kind.kind != RESOURCE_JOIN)
		entry->type = forms[variable->form].type;
	if (variable->form && !kind.certain)
		entry->kind = forms[variable->form].kind;
	if (entry->kind == RESOURCE_QUEUE && is_plainly_a_pool(variable))
		entry->kind = RESOURCE_POOL;
	return true;
}

static struct known_stack *known_stack_of(struct wait_objects *objects,
                                          const struct python_wait *wait)
{
	struct known_stack *known =
		&objects->known[(wait->stack + wait->process * 31) % KNOWN_STACKS];
	uint32_t site = catalog_site(objects->catalog, wait->stack);
	if (known->stack != wait->stack || known->process != wait->process || known->site != site)
		*known = (struct known_stack){ .process = wait->process,
			                       .stack = wait->stack,
			                       .site = site };
	return known;
}

static uint32_t shared_entry(struct wait_objects *objects, const struct python_wait *wait,
                             struct wait_kind kind, uint64_t now)
{
	struct known_stack *known = known_stack_of(objects, wait);
	const struct resource_entry *was = catalog_resource(objects->catalog, known->resource);
	if (was->kind != kind.kind)
		known->resource = known->searches = 0;
	else if (*was->name || known->searches == SEARCHES_AN_OBJECT)
		return known->resource;

	struct resource_entry entry = { wait->process, 0, kind.kind, { kind.type }, "" };
	struct cpy_variable variable;
	bool found =
		may_search(objects, wait, now) && describe(objects, wait, kind, &variable, &entry);
	known->searches++;
	if (found || !known->resource)
		known->resource = catalog_intern(objects->catalog, TABLE_RESOURCE, &entry);
	return known->resource;
}

/* A semaphore that processes share is a file, which each may map at another address. */
static struct object_key shared_key(struct wait_objects *objects, struct object_key own)
{
	const struct object_key *known = g_hash_table_lookup(objects->inodes, &own);
	if (known)
		return *known;

	g_autoptr(GArray) maps = procfs_maps(own.pid);
	const struct mapping *mapping = mapping_at(maps, own.address);
	struct object_key key = own;
	if (mapping && mapping->inode && mapping->start == own.address)
		key = (struct object_key){ mapping->inode, 0, own.kind };
	g_hash_table_insert(objects->inodes, g_memdup2(&own, sizeof(own)),
	                    g_memdup2(&key, sizeof(key)));
	return key;
}

uint64_t wait_objects_inode(struct wait_objects *objects, int pid, uint64_t address)
{
	struct object_key key =
		shared_key(objects, (struct object_key){ .address = address, .pid = pid });
	return key.pid ? 0 : key.address;
}

static struct object *add_object(struct wait_objects *objects, struct object_key key,
                                 const struct resource_entry *entry)
{
	uint32_t resource = catalog_add(objects->catalog, TABLE_RESOURCE, entry);
	if (!resource)
		return NULL;
	struct object *object = g_new(struct object, 1);
	*object = (struct object){ .key = key, .resource = resource };
	g_hash_table_replace(objects->by_key, &object->key, object);
	g_hash_table_insert(objects->by_resource, GUINT_TO_POINTER(resource), object);
	return object;
}

static struct object *find_object(struct wait_objects *objects, const struct python_wait *wait,
                                  struct wait_kind kind, struct object_key key, uint64_t now)
{
	struct object *object = g_hash_table_lookup(objects->by_key, &key);
	struct resource_entry was =
		*catalog_resource(objects->catalog, object ? object->resource : 0);
	uint32_t frame = catalog_site(objects->catalog, wait->stack);
	if (object) {
		bool doubted = !object->waiters && frame != object->frame &&
		               now > object->changed_at + DOUBT_AFTER;
		if (!doubted && (*was.name || object->searches >= SEARCHES_AN_OBJECT))
			return object;
	}

	struct resource_entry entry = { wait->process, 0, kind.kind, { kind.type }, "" };
	struct cpy_variable variable;
	bool found =
		may_search(objects, wait, now) && describe(objects, wait, kind, &variable, &entry);
	bool another = found && (entry.kind != was.kind ||
	                         (*was.name && *entry.name && strcmp(entry.name, was.name) != 0));
	if (!object || another) {
		object = add_object(objects, key, &entry);
	} else if (found && !*was.name) {
		entry.process = was.process;
		catalog_replace(objects->catalog, TABLE_RESOURCE, object->resource, &entry);
	}
	if (object && found) {
		object->address = variable.object;
		object->form = variable.form;
	}
	if (object) {
		object->searches++;
		object->frame = frame;
	}
	return object;
}

static uint32_t world_entry(struct wait_objects *objects, const struct python_wait *wait)
{
	bool stopped = wait->world == CPY_WORLD_STOPPED;
	struct resource_entry entry = { .process = wait->process,
		                        .kind = stopped ? RESOURCE_WORLD : RESOURCE_BARRIER,
		                        .type = stopped ? "" : RESOURCE_TYPE_STOPPING };
	return catalog_intern(objects->catalog, TABLE_RESOURCE, &entry);
}

/* A program may join threads by the million, so the entry of the last join there is used again. */
static void reuse_join(struct wait_objects *objects, const struct known_stack *known,
                       struct object_key key)
{
	struct object *object =
		g_hash_table_lookup(objects->by_resource, GUINT_TO_POINTER(known->resource));
	if (!object || object->waiters || object->key.kind != key.kind ||
	    g_hash_table_contains(objects->by_key, &key))
		return;
	if (g_hash_table_lookup(objects->by_key, &object->key) == object)
		g_hash_table_remove(objects->by_key, &object->key);
	object->key = key;
	g_hash_table_insert(objects->by_key, &object->key, object);
}

uint32_t wait_objects_resource(struct wait_objects *objects, const struct python_wait *wait,
                               uint64_t now)
{
	if (wait->world)
		return world_entry(objects, wait);

	struct wait_kind kind = kind_of(objects->catalog, wait);
	bool is_queue = kind.kind == RESOURCE_QUEUE || kind.kind == RESOURCE_FULL_QUEUE;
	bool is_join = kind.kind == RESOURCE_JOIN && !kind.bare;
	if (resource_traits(kind.kind)->shape != SHAPE_OWNED && !is_queue && !is_join)
		return shared_entry(objects, wait, kind, now);

	/* Which of the two a bare lock is may be learned only later. */
	struct object_key key = { wait->lock, wait->pid, kind.bare ? RESOURCE_LOCK : kind.kind };
	if (wait->shared)
		key = wait->inode ? (struct object_key){ wait->inode, 0, key.kind }
		                  : shared_key(objects, key);
	else if (!kind.bare && wait->object)
		key.address = wait->object;
	struct known_stack *known = is_join ? known_stack_of(objects, wait) : NULL;
	if (known)
		reuse_join(objects, known, key);
	struct object *object = find_object(objects, wait, kind, key, now);
	if (!object)
		return 0;
	if (known)
		known->resource = object->resource;
	if (!object->waiters++)
		object->changed_at = now;
	return object->resource;
}

void wait_objects_done(struct wait_objects *objects, uint32_t resource, uint64_t now)
{
	struct object *object =
		g_hash_table_lookup(objects->by_resource, GUINT_TO_POINTER(resource));
	if (object && object->waiters) {
		object->waiters--;
		object->listed_until = 0;
		object->changed_at = now;
	}
}

size_t wait_objects_retire(struct wait_objects *objects, int pid, uint64_t before, uint32_t *ids,
                           size_t max)
{
	size_t count = 0;
	GHashTableIter each;
	g_hash_table_iter_init(&each, objects->by_resource);
	for (struct object *object;
	     count < max && g_hash_table_iter_next(&each, NULL, (gpointer *)&object);) {
		if (pid ? object->key.pid != pid : object->waiters || object->changed_at >= before)
			continue;
		ids[count++] = object->resource;
		if (g_hash_table_lookup(objects->by_key, &object->key) == object)
			g_hash_table_remove(objects->by_key, &object->key);
		g_hash_table_iter_remove(&each);
	}
	if (count || pid)
		g_hash_table_remove_all(objects->inodes);
	return count;
}

GArray *wait_objects_overdue(struct wait_objects *objects, uint64_t patience, uint64_t now)
{
	GArray *overdue = g_array_new(false, false, sizeof(struct awaited_object));
	GHashTableIter each;
	g_hash_table_iter_init(&each, objects->by_resource);
	for (struct object *object; g_hash_table_iter_next(&each, NULL, (gpointer *)&object);) {
		uint64_t waited = now - MIN(object->changed_at, now);
		if (!object->waiters || waited < patience ||
		    (patience && now < object->listed_until))
			continue;
		struct awaited_object awaited = {
			object->resource,
			catalog_resource(objects->catalog, object->resource)->kind,
			object->key.pid,
			object->form,
			object->key.address,
			object->address,
		};
		if (awaited.kind == RESOURCE_LOCK || awaited.kind == RESOURCE_POOL)
			g_array_append_val(overdue, awaited);
		object->listed_until = now + MIN(waited, LIST_AT_LEAST_EVERY);
	}
	return overdue;
}

bool wait_objects_progressed(const struct wait_objects *objects, uint32_t resource, uint64_t since)
{
	const struct object *object =
		g_hash_table_lookup(objects->by_resource, GUINT_TO_POINTER(resource));
	return !object || !object->waiters || object->changed_at > since;
}

static uint32_t awaited_resource(const struct wait_objects *objects, struct object_key key)
{
	const struct object *object = g_hash_table_lookup(objects->by_key, &key);
	return object && object->waiters ? object->resource : 0;
}

uint32_t wait_objects_held(struct wait_objects *objects, int pid, const struct cpy_hold *hold)
{
	struct object_key key = { hold->lock ?: hold->object, pid, RESOURCE_LOCK };
	if (hold->form == CPY_PROCESS_LOCK || hold->form == CPY_PROCESS_SEMAPHORE)
		key = shared_key(objects, key);
	return awaited_resource(objects, key)
	               ?: awaited_resource(objects,
	                                   (struct object_key){ hold->object, pid, RESOURCE_POOL });
}

uint32_t wait_objects_joined(const struct wait_objects *objects, int pid, uint64_t thread)
{
	return awaited_resource(objects, (struct object_key){ thread, pid, RESOURCE_JOIN });
}
