#include "capture/sharing/publisher.h"

#include <linux/capability.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/units.h"
#include "linux/procfs.h"

/* Shorter than any history that is kept, so within it no id of a stack changes its meaning. */
#define DEFINITIONS_LAST (500 * NS_PER_MS)
#define PERIOD_MIN (10 * NS_PER_MS)

enum {
	SUBSCRIBERS_MAX = 8,
	ANCESTORS_MAX = 64,
	PARTING_MS = 300,
};

/* What a subscriber knows of one entry. */
struct told {
	uint32_t step;   /* in which it was last checked */
	uint32_t digest; /* of what it was told; 0 for nothing */
	bool wanted;     /* it belongs to one of the processes that were asked for */
};

struct subscriber {
	struct publisher *publisher;
	int fd;
	struct subscription_request request;
	bool joined;
	GArray *told[TABLE_COUNT]; /* by id */
	json_t *entries;
	GArray *events;
	GThreadPool *sender;
	atomic_size_t backlog;
	atomic_bool gone;
};

struct publisher {
	struct catalog *catalog;
	uint64_t epoch;
	event_sink *sink;
	state_source *restate;
	void *context;
	GPtrArray *subscribers;
	GArray *passed;        /* in this step, by the end of which their threads have names */
	uint32_t step, period; /* both count from 1; a period lasts DEFINITIONS_LAST */
};

static void send_message(void *message, void *pointer)
{
	struct subscriber *subscriber = pointer;
	const GByteArray *bytes = message;

	for (size_t at = 0; at < bytes->len && !subscriber->gone;) {
		ssize_t sent = TEMP_FAILURE_RETRY(
			send(subscriber->fd, bytes->data + at, bytes->len - at, MSG_NOSIGNAL));

		if (sent <= 0)
			subscriber->gone = true;
		at += sent;
	}
	subscriber->backlog -= bytes->len;
	g_byte_array_unref(message);
}

static void subscriber_destroy(void *pointer)
{
	struct subscriber *subscriber = pointer;

	for (int i = 0; i < PARTING_MS && subscriber->backlog && !subscriber->gone; i++)
		g_usleep(1000);
	shutdown(subscriber->fd, SHUT_RDWR);
	g_thread_pool_free(subscriber->sender, false, true);
	close(subscriber->fd);
	for (int table = 1; table < TABLE_COUNT; table++)
		g_array_unref(subscriber->told[table]);
	json_decref(subscriber->entries);
	g_array_unref(subscriber->events);
	g_free(subscriber);
}

struct publisher *publisher_create(struct catalog *catalog, uint64_t epoch, event_sink *sink,
                                   state_source *restate, void *context)
{
	struct publisher publisher = {
		.catalog = catalog,
		.epoch = epoch,
		.sink = sink,
		.restate = restate,
		.context = context,
		.subscribers = g_ptr_array_new_with_free_func(subscriber_destroy),
		.passed = g_array_new(false, false, sizeof(struct event)),
		.step = 1,
		.period = 1,
	};

	return g_memdup2(&publisher, sizeof(publisher));
}

void publisher_destroy(struct publisher *publisher)
{
	g_ptr_array_unref(publisher->subscribers);
	g_array_unref(publisher->passed);
	g_free(publisher);
}

static bool shares_namespace(int pid, const char *kind)
{
	g_autofree char *theirs = procfs_link(pid, kind), *ours = procfs_link(getpid(), kind);

	/* A peer with more rights than ours may not be looked at. */
	return !theirs || !g_strcmp0(theirs, ours);
}

/*
 * The recorded program knows the address too, and may have fewer rights than its neighbours or
 * than we. So the peer must be one that the kernel would let ptrace this recorder.
 */
static const char *refusal(const struct ucred *peer)
{
	uint64_t ours = procfs_status(getpid(), "CapPrm", 16);
	int64_t theirs = peer->pid ? procfs_status(peer->pid, "CapPrm", 16) : 0;
	bool equal = peer->uid == geteuid() && theirs >= 0 && !(ours & ~theirs);
	bool above = !peer->uid && theirs >= 0 && theirs >> CAP_SYS_PTRACE & 1;

	if (!peer->pid || !shares_namespace(peer->pid, "ns/user") ||
	    !shares_namespace(peer->pid, "ns/pid"))
		return "it runs in another container";
	return equal || above ? NULL : "it runs as another user, or with more rights";
}

static void post(struct subscriber *subscriber, uint64_t now, json_t *definitions)
{
	g_autofree char *text = json_dumps(definitions, JSON_COMPACT);
	const GArray *events = subscriber->events;
	struct message_header header = { subscriber->publisher->epoch, now, strlen(text),
		                         events->len };
	GByteArray *message = g_byte_array_new();

	json_decref(definitions);
	g_byte_array_append(message, (const guint8 *)&header, sizeof(header));
	g_byte_array_append(message, (const guint8 *)text, header.json_bytes);
	g_byte_array_append(message, (const guint8 *)events->data,
	                    events->len * sizeof(struct event));
	subscriber->backlog += message->len;
	if (subscriber->backlog > BACKLOG_BYTES_MAX)
		subscriber->gone = true;
	g_thread_pool_push(subscriber->sender, message, NULL);
}

bool publisher_adopt(struct publisher *publisher, int fd)
{
	struct subscription_request request;
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }))
		return false;

	const char *cause = publisher->subscribers->len == SUBSCRIBERS_MAX
	                            ? "it already serves as many others as it can"
	                            : refusal(&peer);
	if (recv(fd, &request, sizeof(request), MSG_DONTWAIT) != sizeof(request) || cause) {
		g_autofree char *text = g_strdup_printf("{\"refusal\":\"%s\"}", cause ?: "");
		struct message_header header = { .json_bytes = strlen(text) };
		struct iovec parts[] = { { &header, sizeof(header) }, { text, header.json_bytes } };

		sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
		        MSG_DONTWAIT | MSG_NOSIGNAL);
		close(fd);
		return true;
	}

	struct subscriber *subscriber = g_new0(struct subscriber, 1);
	subscriber->publisher = publisher;
	subscriber->fd = fd;
	subscriber->request = request;
	for (int table = 1; table < TABLE_COUNT; table++)
		subscriber->told[table] = id_array_new(struct told);
	subscriber->entries = json_array();
	subscriber->events = g_array_new(false, false, sizeof(struct event));
	subscriber->sender = g_thread_pool_new(send_message, subscriber, 1, false, NULL);
	g_ptr_array_add(publisher->subscribers, subscriber);
	return true;
}

static bool descends_from(const struct process_entry *process, int64_t ancestor)
{
	struct task_stat stat = { .parent_pid = (int)process->parent_pid };

	for (int i = 0; i < ANCESTORS_MAX && stat.parent_pid && stat.parent_pid != ancestor; i++) {
		if (!procfs_stat(stat.parent_pid, stat.parent_pid, &stat))
			break;
	}
	return process->pid == ancestor || stat.parent_pid == ancestor;
}

static uint32_t digest_of(const struct publisher *publisher, enum catalog_table table, uint32_t id)
{
	const struct process_entry *process = catalog_get(publisher->catalog, table, id);
	const struct resource_entry *resource = (const void *)process;
	const struct thread_entry *thread = (const void *)process;

	if (table == TABLE_PROCESS)
		return process->pid + g_str_hash(process->name) +
		       33 * g_str_hash(process->settings);
	if (table == TABLE_THREAD)
		return thread->tid + g_str_hash(thread->name) + 33 * g_str_hash(thread->os_name);
	if (table == TABLE_RESOURCE)
		return resource->process + (resource->kind << 24) + (resource->flags << 16) +
		       g_str_hash(resource->type) + 33 * g_str_hash(resource->name);
	return publisher->period;
}

static bool tell(struct subscriber *subscriber, enum catalog_table table, uint32_t id);

/* Tells of what the entry refers to, and returns its fields. */
static json_t *fields_of(struct subscriber *subscriber, enum catalog_table table, uint32_t id)
{
	const struct catalog *catalog = subscriber->publisher->catalog;
	const struct process_entry *process = catalog_get(catalog, table, id);
	const struct resource_entry *resource = (const void *)process;
	const struct thread_entry *thread = (const void *)process;
	const struct frame_entry *frame = (const void *)process;
	const struct stack_entry *stack = (const void *)process;

	switch (table) {
	case TABLE_PROCESS:
		return json_pack("[iiiiss]", table, id, process->pid, process->parent_pid,
		                 process->name, process->settings);
	case TABLE_RESOURCE:
		return json_pack("[iiiiiss]", table, id, resource->process, resource->flags,
		                 resource->kind, resource->type, resource->name);
	case TABLE_THREAD:
		return json_pack("[iiiiss]", table, id, thread->process, thread->tid, thread->name,
		                 thread->os_name);
	case TABLE_FRAME:
		return json_pack("[iiiisss]", table, id, frame->line, frame->flags, frame->file,
		                 frame->function, frame->source);
	case TABLE_STACK:
		tell(subscriber, TABLE_STACK, stack->caller);
		tell(subscriber, TABLE_FRAME, stack->frame);
		return json_pack("[iiii]", table, id, stack->caller, stack->frame);
	default:
		return json_pack("[iis]", table, id, catalog_text(catalog, id)->text);
	}
}

static struct told *told_of(struct subscriber *subscriber, enum catalog_table table, uint32_t id)
{
	return id_array_at(subscriber->told[table], struct told, id);
}

/* Defines the entry if need be. False for one of a process that was not asked for. */
static bool tell(struct subscriber *subscriber, enum catalog_table table, uint32_t id)
{
	const struct publisher *publisher = subscriber->publisher;
	const struct catalog *catalog = publisher->catalog;
	struct told told = *told_of(subscriber, table, id);

	if (!id || told.step == publisher->step)
		return !id || told.wanted;

	uint32_t digest = digest_of(publisher, table, id) ?: 1;
	if (table == TABLE_THREAD)
		told.wanted = tell(subscriber, TABLE_PROCESS, catalog_thread(catalog, id)->process);
	else if (table == TABLE_RESOURCE)
		told.wanted =
			tell(subscriber, TABLE_PROCESS, catalog_resource(catalog, id)->process);
	else if (table == TABLE_PROCESS && digest != told.digest)
		told.wanted = descends_from(catalog_process(catalog, id), subscriber->request.pid);
	if (digest != told.digest)
		json_array_append_new(subscriber->entries, fields_of(subscriber, table, id));
	*told_of(subscriber, table, id) = (struct told){ publisher->step, digest, told.wanted };
	return told.wanted;
}

static void gather(void *pointer, const struct event *events, size_t count)
{
	struct subscriber *subscriber = pointer;

	for (const struct event *event = events; event < events + count; event++) {
		enum catalog_table table = event_value_table(event->kind);

		/* A thread may wait for what belongs to another process. */
		if (!tell(subscriber, TABLE_THREAD, event->thread) ||
		    (!tell(subscriber, TABLE_RESOURCE, event->resource) && !event->thread))
			continue;
		if (table)
			tell(subscriber, table, event->value);
		g_array_append_vals(subscriber->events, event, 1);
		if (event->kind == EVENT_RESOURCE_END)
			told_of(subscriber, TABLE_RESOURCE, event->resource)->digest = 0;
	}
}

void publisher_pass(void *pointer, const struct event *events, size_t count)
{
	struct publisher *publisher = pointer;

	if (publisher->subscribers->len)
		g_array_append_vals(publisher->passed, events, count);
	publisher->sink(publisher->context, events, count);
}

static void flush(struct subscriber *subscriber, uint64_t now, bool with_facts)
{
	const struct publisher *publisher = subscriber->publisher;

	if (subscriber->joined)
		gather(subscriber, (const struct event *)publisher->passed->data,
		       publisher->passed->len);
	else
		publisher->restate(publisher->context, gather, subscriber);

	json_t *facts = with_facts || !subscriber->joined
	                        ? json_copy(catalog_facts(publisher->catalog))
	                        : json_object();
	/* The subscriber has its own. */
	json_object_del(facts, "topology");
	json_object_del(facts, "wall_clock");
	json_object_del(facts, "command");
	post(subscriber, now, json_pack("{so so}", "facts", facts, "entries", subscriber->entries));
	subscriber->entries = json_array();
	g_array_set_size(subscriber->events, 0);
	subscriber->joined = true;
}

bool publisher_step(struct publisher *publisher, uint64_t now, struct subscription_request *pace)
{
	uint32_t period = 1 + now / DEFINITIONS_LAST;

	for (guint i = publisher->subscribers->len; i--;) {
		struct subscriber *subscriber = publisher->subscribers->pdata[i];
		const struct subscription_request *request = &subscriber->request;

		if (subscriber->gone) {
			g_ptr_array_remove_index_fast(publisher->subscribers, i);
			continue;
		}
		flush(subscriber, now, period != publisher->period);
		pace->period = MIN(pace->period, MAX(request->period, PERIOD_MIN));
		pace->kernel_period =
			MIN(pace->kernel_period, MAX(request->kernel_period, PERIOD_MIN));
	}
	g_array_set_size(publisher->passed, 0);
	publisher->step++;
	publisher->period = period;
	return publisher->subscribers->len;
}
