/* What a call that the probe saw block was waiting for: a file, a peer, a timer or a child. */
#pragma once

#include "capture/probe/lane_reader.h"

struct call_resources;

struct call_resources *call_resources_create(struct ring_context *context);
void call_resources_destroy(struct call_resources *calls);

/* The resource for the ITEM_BEGIN of any wait but a semaphore's. */
uint32_t call_resource(struct call_resources *calls, const struct wait_item *item);
