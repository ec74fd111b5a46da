#include "trace/thread_filter.h"

#include "wire/thread_pattern.h"

bool thread_filter_matches(const char *filter, const char *name, uint32_t pid, uint32_t tid)
{
	guint64 id;

	return thread_pattern_matches(filter, name) ||
	       (g_ascii_string_to_unsigned(filter, 10, 1, UINT32_MAX, &id, NULL) &&
	        (id == pid || id == tid));
}

bool thread_filter_passes(const char *filter, const struct catalog *catalog, uint32_t thread)
{
	const struct thread_entry *entry = catalog_thread(catalog, thread);

	return thread_filter_matches(filter, catalog_thread_name(catalog, thread),
	                             catalog_process(catalog, entry->process)->pid, entry->tid);
}
