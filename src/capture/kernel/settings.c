#include "capture/kernel/settings.h"

#include <string.h>

#include "linux/procfs.h"

/* An environment holds secrets, so nothing else of it goes into a trace. */
static const char *const variables[] = {
	"OMP_NUM_THREADS",
	"OMP_PROC_BIND",
	"OMP_PLACES",
	"GOMP_CPU_AFFINITY",
	"KMP_AFFINITY",
	"OPENBLAS_NUM_THREADS",
	"MKL_NUM_THREADS",
	"OMPI_COMM_WORLD_RANK",
	"PMI_RANK",
	"SLURM_CPU_BIND_TYPE",
	NULL,
};

/* Libraries that start a thread for each CPU, by a part of their file's path. */
static const struct {
	const char *path, *name;
} pools[] = {
	{ "openblas", "OpenBLAS" }, { "/libmkl_", "MKL" },    { "/libgomp", "OpenMP" },
	{ "/libomp", "OpenMP" },    { "/libiomp", "OpenMP" }, { "/beam.smp", "BEAM" },
};

const char *settings_launcher(const char *name)
{
	static const char *const launchers[] = { "taskset", "numactl", "hwloc-bind", "likwid-pin" };

	for (size_t i = 0; i < G_N_ELEMENTS(launchers); i++)
		if (g_str_equal(name, launchers[i]))
			return launchers[i];
	return NULL;
}

char *settings_read(int pid, const char *launcher)
{
	size_t size = 0;
	g_autofree char *environment = procfs_file(pid, "environ", &size);
	g_autofree char *maps = procfs_file(pid, "maps", NULL);
	GString *words = g_string_new(NULL);

	if (launcher)
		g_string_append_printf(words, "launcher=%s ", launcher);
	for (size_t i = 0; maps && i < G_N_ELEMENTS(pools); i++)
		if (strstr(maps, pools[i].path))
			g_string_append_printf(words, "%s=loaded ", pools[i].name);
	for (char *word = environment; word && word < environment + size;
	     word += strlen(word) + 1) {
		g_autofree char *name = g_strndup(word, strcspn(word, "="));

		if (g_strv_contains(variables, name))
			g_string_append_printf(words, "%.60s ", g_strdelimit(word, " ", ','));
	}
	return g_strchomp(g_string_free(words, FALSE));
}
