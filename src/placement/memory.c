#include "placement/memory.h"

#include <linux/mempolicy.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/error.h"
#include "linux/fatal_calls.h"
#include "linux/procfs.h"
#include "topology/cpu_names.h"

#define NEAR "near:"

enum {
	NODE_WORDS = G_N_ELEMENTS(((struct memory_policy *)NULL)->nodes),
	NODES_MAX = NODE_WORDS * sizeof(long) * 8,
};

bool memory_policy_apply(const struct memory_policy *policy)
{
	return !UNLESS_FATAL(set_mempolicy, syscall(SYS_set_mempolicy, policy->mode, policy->nodes,
	                                            NODES_MAX + 1));
}

static bool get_policy(struct memory_policy *policy, unsigned long flags)
{
	return !syscall(SYS_get_mempolicy, &policy->mode, policy->nodes, NODES_MAX + 1, NULL,
	                flags);
}

bool memory_policy_is_permitted(void)
{
	struct memory_policy present;
	return get_policy(&present, 0) && memory_policy_apply(&present);
}

static hwloc_nodeset_t nodes_near(const char *text, GError **error)
{
	g_autoptr(Machine) machine = machine_create(NULL, NULL, cpu_names_detail(text), error);
	g_autoptr(CpuSet) cpus =
		machine ? cpu_names_parse(text, machine, machine->allowed, error) : NULL;
	if (!cpus)
		return NULL;

	/* Not hwloc's answer, which includes the memory of a GPU that is near those CPUs. */
	hwloc_nodeset_t nodes = hwloc_bitmap_alloc();
	for (int i = 0; i < machine->topology->size; i++)
		if (hwloc_bitmap_isset(cpus, machine->topology->cpus[i].logical))
			hwloc_bitmap_set(nodes, cpu_node(&machine->topology->cpus[i]));
	return nodes;
}

static hwloc_nodeset_t parse_nodes(const char *text, hwloc_const_nodeset_t allowed, GError **error)
{
	if (g_str_has_prefix(text, NEAR))
		return nodes_near(text + strlen(NEAR), error);

	hwloc_nodeset_t nodes = g_ascii_strcasecmp(text, "all") ? cpuset_parse(text, NULL)
	                                                        : hwloc_bitmap_dup(allowed);
	if (!nodes)
		g_set_error(error, TREADLE_ERROR, ERROR_USAGE,
		            "'%s' is not a list of nodes\n"
		            "Write their numbers, such as 0-1, or all, or " NEAR "CPUS.",
		            text);
	return nodes;
}

bool memory_policy_parse(const char *text, bool interleave, struct memory_policy *policy,
                         GError **error)
{
	if (!memory_policy_is_permitted() || !get_policy(policy, MPOL_F_MEMS_ALLOWED))
		return error_set(error,
		                 "the kernel refuses to set a memory policy: %s\n"
		                 "Leave the option out, or give the container CAP_SYS_NICE.",
		                 g_strerror(errno));

	g_autoptr(CpuSet) allowed = hwloc_bitmap_alloc();
	hwloc_bitmap_from_ulongs(allowed, NODE_WORDS, policy->nodes);
	g_autoptr(CpuSet) nodes = parse_nodes(text, allowed, error);
	if (!nodes)
		return false;
	if (hwloc_bitmap_iszero(nodes) || !hwloc_bitmap_isincluded(nodes, allowed)) {
		g_autofree char *list = cpuset_text(allowed);
		return error_set(error,
		                 "'%s' is not among the nodes whose memory may be used\n"
		                 "Choose from nodes %s.",
		                 text, list);
	}
	policy->mode = interleave ? MPOL_INTERLEAVE : MPOL_BIND;
	hwloc_bitmap_to_ulongs(nodes, NODE_WORDS, policy->nodes);
	return true;
}

/* A line is "ADDRESS POLICY ... N0=PAGES N1=PAGES kernelpagesize_kB=4". Paths have no spaces. */
static void add_mapping(struct memory_use *use, const char *line)
{
	const char *key = " kernelpagesize_kB=", *size = strstr(line, key),
		   *start = strchr(line, ' ');
	if (!size)
		return;

	uint64_t page_bytes = 1024 * g_ascii_strtoull(size + strlen(key), NULL, 10);
	for (const char *at = start; (at = strstr(at, " N")); at++) {
		char *end;
		guint64 node = g_ascii_strtoull(at + strlen(" N"), &end, 10);
		if (*end == '=' && node < NODES_MAX)
			*id_array_at(use->bytes, uint64_t, node) +=
				page_bytes * g_ascii_strtoull(end + 1, NULL, 10);
	}

	/* Two policies have a space in their names. */
	const char *last_word = ++start;
	if (g_str_has_prefix(start, "prefer (many)") || g_str_has_prefix(start, "weighted "))
		last_word = strchr(start, ' ') + 1;
	g_autofree char *policy = g_strndup(start, last_word - start + strcspn(last_word, " "));
	if (!g_ptr_array_find_with_equal_func(use->policies, policy, g_str_equal, NULL))
		g_ptr_array_add(use->policies, g_steal_pointer(&policy));
}

void memory_use_read(int pid, struct memory_use *use)
{
	g_autofree char *maps = procfs_file(pid, "numa_maps", NULL);

	*use = (struct memory_use){ id_array_new(uint64_t),
		                    g_ptr_array_new_with_free_func(g_free) };
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
		add_mapping(use, line);
}

void memory_use_deinit(struct memory_use *use)
{
	g_clear_pointer(&use->bytes, g_array_unref);
	g_clear_pointer(&use->policies, g_ptr_array_unref);
}
