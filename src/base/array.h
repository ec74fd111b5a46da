/* Arrays indexed by a catalog id. */
#pragma once

#include <glib.h>

/* Room for one, since C allows no arithmetic on the null data of an empty array. */
#define id_array_new(type) g_array_sized_new(FALSE, TRUE, sizeof(type), 1)

/* The element for `id`, zeroed at its first use. Growing moves the others. */
#define id_array_at(array, type, id) ((type *)(void *)id_array_reach(array, id) + (id))

static inline char *id_array_reach(GArray *array, guint id)
{
	if (G_UNLIKELY(id >= array->len))
		g_array_set_size(array, id + 1);
	return array->data;
}
