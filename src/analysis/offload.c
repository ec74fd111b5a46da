#include "analysis/offload.h"

enum {
	BATCHES = 4,
	BATCH_SPANS = 1 << 14,
};

struct offload {
	span_sink *sink;
	void *context;
	GThreadPool *worker; /* of one thread, so batches keep their order */
	GAsyncQueue *spare;
	GArray *filling;
};

static void consume(gpointer data, gpointer context)
{
	struct offload *offload = context;
	GArray *batch = data;

	offload->sink(offload->context, (const struct span *)batch->data, batch->len);
	g_async_queue_push(offload->spare, g_array_set_size(batch, 0));
}

struct offload *offload_create(span_sink *sink, void *context)
{
	struct offload *offload = g_new(struct offload, 1);

	*offload =
		(struct offload){ sink, context, g_thread_pool_new(consume, offload, 1, TRUE, NULL),
		                  g_async_queue_new_full((GDestroyNotify)g_array_unref), NULL };
	for (int i = 0; i < BATCHES; i++)
		g_async_queue_push(offload->spare, g_array_new(FALSE, FALSE, sizeof(struct span)));
	offload->filling = g_async_queue_pop(offload->spare);
	return offload;
}

void offload_add(void *context, const struct span *spans, size_t count)
{
	struct offload *offload = context;

	g_array_append_vals(offload->filling, spans, count);
	if (offload->filling->len >= BATCH_SPANS) {
		g_thread_pool_push(offload->worker, offload->filling, NULL);
		offload->filling = g_async_queue_pop(offload->spare);
	}
}

void offload_finish(struct offload *offload)
{
	g_thread_pool_push(offload->worker, offload->filling, NULL);
	g_thread_pool_free(offload->worker, FALSE, TRUE);
	g_async_queue_unref(offload->spare);
	g_free(offload);
}
