#include "process/preload.h"

#include <unistd.h>

#include "base/error.h"

char *preload_path(const char *name, enum linkage linkage, GError **error)
{
	/* As installed, then as built. */
	static const char *const folders[] = { "../lib/treadle", "src/preload",
		                               "src/preload/bind" };
	g_autofree char *self = g_file_read_link("/proc/self/exe", error);
	if (!self)
		return NULL;

	g_autofree char *home = g_path_get_dirname(self);
	g_autofree char *file =
		g_strdup_printf("libtreadle-%s%s.so", name, linkage == LINKAGE_MUSL ? "-musl" : "");
	for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
		g_autofree char *path = g_build_filename(home, folders[i], file, NULL);
		if (!access(path, R_OK))
			return g_canonicalize_filename(path, NULL);
	}
	(void)error_set(error,
	                "cannot find %s in %s/%s\n"
	                "Install treadle again: the command does not work when copied alone.",
	                file, home, folders[0]);
	return NULL;
}
