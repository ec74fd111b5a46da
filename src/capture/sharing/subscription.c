#include "capture/sharing/subscription.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/probe/listener.h"
#include "process/attach/refusal.h"
#include "trace/wall_clock.h"

#define STEP_TIME_MAX (100 * NS_PER_MS)
#define NUMBER_MAX (UINT64_C(1) << 56)

enum {
	ANSWER_MS = 3000,
	ID_MAX = 1 << 24,
};

struct ended {
	uint64_t time;
	enum catalog_table table;
	uint32_t id, theirs;
};

struct subscription {
	int fd; /* -1 once it has closed */
	struct catalog *catalog;
	event_sink *sink;
	void *context;
	GArray *ids[TABLE_COUNT]; /* ours, by the recorder's */
	GArray *stacks;           /* by thread */
	GArray *ended;            /* oldest first */
	uint64_t joined_at, now;

	/* The message that is being read, or has been and is yet to be applied. */
	struct message_header header;
	GByteArray *body;
	size_t got;
};

static void hang_up(struct subscription *subscription)
{
	if (subscription->fd >= 0)
		close(subscription->fd);
	subscription->fd = -1;
}

/* True when a whole message is there. It waits that long for each part. */
static bool receive(struct subscription *subscription, int milliseconds)
{
	struct message_header *header = &subscription->header;
	const size_t head = sizeof(*header);

	for (;;) {
		size_t got = subscription->got;
		size_t body =
			header->json_bytes + (size_t)header->event_count * sizeof(struct event);

		if (got >= head && body > BACKLOG_BYTES_MAX)
			hang_up(subscription);
		else if (got == head + body)
			return true;
		if (subscription->fd < 0 ||
		    poll(&(struct pollfd){ subscription->fd, POLLIN, 0 }, 1, milliseconds) != 1)
			return false;
		if (got == head)
			g_byte_array_set_size(subscription->body, body);

		ssize_t count =
			got < head ? read(subscription->fd, (char *)header + got, head - got)
				   : read(subscription->fd, subscription->body->data + got - head,
		                          head + body - got);
		if (count <= 0)
			hang_up(subscription);
		subscription->got += MAX(count, 0);
	}
}

static json_t *definitions_of(const struct subscription *subscription)
{
	return json_loadb((const char *)subscription->body->data, subscription->header.json_bytes,
	                  0, NULL);
}

static uint32_t our_id(const struct subscription *subscription, enum catalog_table table,
                       uint64_t id)
{
	const GArray *ids = subscription->ids[table];

	return id < ids->len ? g_array_index(ids, uint32_t, id) : 0;
}

/* An entry that is `same` as before was only renamed. */
static uint32_t add_or_replace(struct catalog *catalog, enum catalog_table table, uint32_t id,
                               bool same, const void *entry)
{
	if (!id || !same)
		return catalog_add(catalog, table, entry);
	catalog_replace(catalog, table, id, entry);
	return id;
}

/* Returns our id for it, in place of `id`, or 0 when it is not well formed. */
static uint32_t enter(struct subscription *subscription, enum catalog_table table, uint32_t id,
                      json_t *fields)
{
	struct catalog *catalog = subscription->catalog;
	const char *text[3];
	uint32_t number[3], unused;

	if (table == TABLE_PROCESS && !json_unpack(fields, "[iiiiss]", &unused, &unused, &number[0],
	                                           &number[1], &text[0], &text[1]))
		return add_or_replace(
			catalog, table, id, catalog_process(catalog, id)->pid == number[0],
			&(struct process_entry){ number[0], number[1], text[0], text[1] });
	if (table == TABLE_THREAD && !json_unpack(fields, "[iiiiss]", &unused, &unused, &number[0],
	                                          &number[1], &text[0], &text[1]))
		return add_or_replace(
			catalog, table, id, catalog_thread(catalog, id)->tid == number[1],
			&(struct thread_entry){ our_id(subscription, TABLE_PROCESS, number[0]),
		                                number[1], text[0], text[1] });
	if (table == TABLE_RESOURCE &&
	    !json_unpack(fields, "[iiiiiss]", &unused, &unused, &number[0], &number[1], &number[2],
	                 &text[0], &text[1]))
		return add_or_replace(
			catalog, table, id, true,
			&(struct resource_entry){ our_id(subscription, TABLE_PROCESS, number[0]),
		                                  number[1],
		                                  number[2],
		                                  { text[0] },
		                                  text[1] });
	if (table == TABLE_FRAME && !json_unpack(fields, "[iiiisss]", &unused, &unused, &number[0],
	                                         &number[1], &text[0], &text[1], &text[2]))
		return catalog_intern(
			catalog, table,
			&(struct frame_entry){ number[0], number[1], text[0], text[1], text[2] });
	if (table == TABLE_STACK &&
	    !json_unpack(fields, "[iiii]", &unused, &unused, &number[0], &number[1]))
		return catalog_intern(
			catalog, table,
			&(struct stack_entry){ our_id(subscription, TABLE_STACK, number[0]),
		                               our_id(subscription, TABLE_FRAME, number[1]) });
	if (table == TABLE_TEXT && !json_unpack(fields, "[iis]", &unused, &unused, &text[0]))
		return catalog_intern(catalog, table, &(struct text_entry){ text[0] });
	return 0;
}

static void define(struct subscription *subscription, json_t *fields)
{
	json_int_t table = json_integer_value(json_array_get(fields, 0));
	json_int_t theirs = json_integer_value(json_array_get(fields, 1));

	if (table < 1 || table >= TABLE_COUNT || theirs < 1 || theirs >= ID_MAX)
		return;

	uint32_t id = enter(subscription, table, our_id(subscription, table, theirs), fields);
	*id_array_at(subscription->ids[table], uint32_t, theirs) = id;
}

static uint64_t our_time(const struct subscription *subscription, uint64_t time)
{
	return MIN(time - MIN(time, subscription->joined_at), NUMBER_MAX);
}

static uint64_t our_value(const struct subscription *subscription, const struct event *event)
{
	enum catalog_table table = event_value_table(event->kind);

	if (table)
		return our_id(subscription, table, event->value);
	if (event->kind == EVENT_HOLDING || event->kind == EVENT_WAITING ||
	    event->kind == EVENT_LATE)
		return our_time(subscription, event->value);
	if (event->kind == EVENT_MARK_BEGIN || event->kind == EVENT_MARK_END ||
	    event->kind == EVENT_MARK_OPEN)
		return event->value;
	return MIN(event->value,
	           event_traits[event->kind].value == VALUE_CPU ? UINT16_MAX : NUMBER_MAX);
}

static void keep_stack(struct subscription *subscription, uint32_t thread, uint32_t stack)
{
	uint32_t *kept = id_array_at(subscription->stacks, uint32_t, thread);

	catalog_pin_stack(subscription->catalog, *kept, false);
	catalog_pin_stack(subscription->catalog, *kept = stack, true);
}

/* False for an event that names what was never defined. */
static bool translate(struct subscription *subscription, struct event *event, uint64_t end)
{
	const struct event theirs = *event;

	if (theirs.kind >= EVENT_KINDS || !event_traits[theirs.kind].name)
		return false;
	subscription->now = CLAMP(our_time(subscription, theirs.time), subscription->now, end);
	*event = (struct event){ subscription->now, our_value(subscription, &theirs),
		                 our_id(subscription, TABLE_THREAD, theirs.thread),
		                 our_id(subscription, TABLE_RESOURCE, theirs.resource),
		                 theirs.kind };
	if (!event->thread != !theirs.thread || !event->resource != !theirs.resource)
		return false;
	if (event_value_table(event->kind) == TABLE_STACK && event->value)
		keep_stack(subscription, event->thread, event->value);
	if (event->kind == EVENT_THREAD_END)
		g_array_append_vals(
			subscription->ended,
			&(struct ended){ event->time, TABLE_THREAD, event->thread, theirs.thread },
			1);
	if (event->kind == EVENT_RESOURCE_END) {
		g_array_append_vals(
			subscription->ended,
			&(struct ended){ event->time, TABLE_RESOURCE, event->resource, 0 }, 1);
		*id_array_at(subscription->ids[TABLE_RESOURCE], uint32_t, theirs.resource) = 0;
	}
	return true;
}

static void apply(struct subscription *subscription)
{
	const struct message_header *header = &subscription->header;
	g_autoptr(json_t) definitions = definitions_of(subscription);
	const json_t *entries = json_object_get(definitions, "entries");
	/* A copy, as the text before them has any length. */
	g_autofree struct event *events = g_memdup2(subscription->body->data + header->json_bytes,
	                                            header->event_count * sizeof(*events));
	uint64_t end = MAX(our_time(subscription, header->now), subscription->now);
	size_t kept = 0;

	json_object_update(catalog_facts(subscription->catalog),
	                   json_object_get(definitions, "facts"));
	wall_clock_follow(subscription->catalog, header->epoch + subscription->joined_at);
	for (size_t i = 0; i < json_array_size(entries); i++)
		define(subscription, json_array_get(entries, i));
	for (size_t i = 0; i < header->event_count; i++) {
		events[kept] = events[i];
		kept += translate(subscription, &events[kept], end);
	}
	if (kept)
		subscription->sink(subscription->context, events, kept);
	subscription->now = end;
	subscription->got = 0;
}

static bool join(struct subscription *subscription, const char *address,
                 const struct subscription_request *request, GError **error)
{
	int ends[2], pid = (int)request->pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return refuse(error, pid, "%s\n" START_IT_INSTEAD, g_strerror(errno));
	subscription->fd = ends[0];

	bool sent =
		write(ends[0], request, sizeof(*request)) > 0 && listener_hand_in(address, ends[1]);
	close(ends[1]);
	if (!sent || !receive(subscription, ANSWER_MS))
		return refuse(error, pid,
		              "another treadle is recording it, and %s\n"
		              "Run this one beside it, or stop it; find it with: pgrep -a treadle",
		              sent ? "does not answer"
		                   : "cannot be reached from this network namespace");

	g_autoptr(json_t) answer = definitions_of(subscription);
	const char *cause = json_string_value(json_object_get(answer, "refusal"));
	g_autofree char *shown = text_printable(cause ?: "");
	subscription->joined_at = subscription->header.now;
	return !cause || refuse(error, pid,
	                        "another treadle is recording it, and will not share that, as %s\n"
	                        "Run this one as that one runs; find it with: pgrep -a treadle",
	                        shown);
}

struct subscription *subscription_create(const char *address,
                                         const struct subscription_request *request,
                                         struct catalog *catalog, event_sink *sink, void *context,
                                         GError **error)
{
	struct subscription *subscription = g_new(struct subscription, 1);

	*subscription = (struct subscription){
		.fd = -1,
		.catalog = catalog,
		.sink = sink,
		.context = context,
		.stacks = id_array_new(uint32_t),
		.ended = g_array_new(false, false, sizeof(struct ended)),
		.body = g_byte_array_new(),
	};
	for (int table = 1; table < TABLE_COUNT; table++)
		subscription->ids[table] = id_array_new(uint32_t);
	if (!join(subscription, address, request, error))
		g_clear_pointer(&subscription, subscription_destroy);
	return subscription;
}

void subscription_destroy(struct subscription *subscription)
{
	hang_up(subscription);
	for (int table = 1; table < TABLE_COUNT; table++)
		g_array_unref(subscription->ids[table]);
	g_array_unref(subscription->stacks);
	g_array_unref(subscription->ended);
	g_byte_array_unref(subscription->body);
	g_free(subscription);
}

uint64_t subscription_step(struct subscription *subscription)
{
	uint64_t deadline = monotonic_ns() + STEP_TIME_MAX;

	/* A long message comes in parts, each sent when there is room for it. */
	while (monotonic_ns() < deadline && receive(subscription, 2))
		apply(subscription);
	return subscription->now;
}

bool subscription_is_open(const struct subscription *subscription)
{
	return subscription->fd >= 0;
}

uint32_t subscription_stack(const struct subscription *subscription, uint32_t thread)
{
	return *id_array_at(subscription->stacks, uint32_t, thread);
}

void subscription_forget(struct subscription *subscription, uint64_t before)
{
	guint count = 0;

	for (; count < subscription->ended->len; count++) {
		const struct ended *ended =
			&g_array_index(subscription->ended, struct ended, count);
		uint32_t *id =
			id_array_at(subscription->ids[ended->table], uint32_t, ended->theirs);

		if (ended->time >= before)
			break;
		if (*id == ended->id)
			*id = 0;
		if (ended->table == TABLE_THREAD)
			keep_stack(subscription, ended->id, 0);
		catalog_release(subscription->catalog, ended->table, ended->id);
	}
	g_array_remove_range(subscription->ended, 0, count);
}
