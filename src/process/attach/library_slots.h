/* Where the interpreter, its extension modules and their libraries call the functions that wait. */
#pragma once

#include "process/attach/objects.h"
#include "wire/attach.h"

/*
 * Puts those slots ahead of the GIL's in the request. An object that could be unloaded is left
 * out, since the probe writes to each slot again when it leaves.
 */
void library_slots_add(const GArray *objects, struct attach_request *request);
