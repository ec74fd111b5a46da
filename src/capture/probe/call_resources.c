#include "capture/probe/call_resources.h"

#include <sys/stat.h>

#include "capture/kernel/blocked_call.h"

/* Files and peers can come and go without end. Past this many, new ones share one name. */
enum {
	NAMES_MAX = 1 << 13
};

struct call_resources {
	struct ring_context *context;
	GHashTable *names;
};

struct call_resources *call_resources_create(struct ring_context *context)
{
	struct call_resources *calls = g_new(struct call_resources, 1);

	*calls = (struct call_resources){ context, g_hash_table_new_full(g_str_hash, g_str_equal,
		                                                         g_free, NULL) };
	return calls;
}

void call_resources_destroy(struct call_resources *calls)
{
	g_hash_table_unref(calls->names);
	g_free(calls);
}

/* Once the call has returned, the descriptor's number may stand for something else. */
static void describe_descriptor(struct descriptors *descriptors, const struct wait_item *item,
                                struct blocked_call *call)
{
	const struct wait_record *record = &item->record;
	int pid = item->from->writer.pid;
	struct descriptor descriptor;

	if (item->descriptor) {
		blocked_call_on(call, item->descriptor);
	} else if (S_ISSOCK(record->mode)) {
		descriptor_of_socket(descriptors, pid, record->number, record->inode, &descriptor);
		blocked_call_on(call, &descriptor);
	} else if (item->text) {
		descriptor_of_link(item->text, S_ISFIFO(record->mode), &descriptor);
		blocked_call_on(call, &descriptor);
	}
}

static void limit_names(struct call_resources *calls, struct blocked_call *call)
{
	if (!*call->name || g_hash_table_contains(calls->names, call->name))
		return;
	if (g_hash_table_size(calls->names) < NAMES_MAX)
		g_hash_table_add(calls->names, g_strdup(call->name));
	else
		g_strlcpy(call->name, "(one of many)", sizeof(call->name));
}

uint32_t call_resource(struct call_resources *calls, const struct wait_item *item)
{
	static const struct {
		enum resource_kind kind;
		const char *type;
	} kinds[WAIT_POST] = {
		[WAIT_DESCRIPTOR] = { RESOURCE_FILE, "descriptor" },
		[WAIT_ACCEPT] = { RESOURCE_LISTENER, "socket" },
		[WAIT_POLL] = { RESOURCE_POLL, "poll" },
		[WAIT_SELECT] = { RESOURCE_POLL, "select" },
		[WAIT_EPOLL] = { RESOURCE_POLL, "epoll" },
		[WAIT_SLEEP] = { RESOURCE_SLEEP, "sleep" },
		[WAIT_SIGNAL] = { RESOURCE_EVENT, "signal" },
		[WAIT_CHILD] = { RESOURCE_JOIN, "process" },
		[WAIT_LOOKUP] = { RESOURCE_SOCKET, "DNS" },
	};
	uint8_t kind = item->record.kind;

	if (!kinds[kind].type)
		return 0;
	struct blocked_call call = { .kind = kinds[kind].kind };
	g_strlcpy(call.type, kinds[kind].type, sizeof(call.type));
	if (kind == WAIT_DESCRIPTOR || kind == WAIT_ACCEPT)
		describe_descriptor(calls->context->descriptors, item, &call);
	else if (item->text)
		g_strlcpy(call.name, item->text, sizeof(call.name));
	limit_names(calls, &call);
	return blocked_call_resource(&call, calls->context->catalog, item->from->process, 0);
}
