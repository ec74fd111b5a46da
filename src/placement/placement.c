#include "placement/placement.h"

#include "base/error.h"
#include "topology/cpu_names.h"
#include "topology/parts.h"

enum detail placement_detail(const struct placement *placement)
{
	const char *texts[] = { placement->order, placement->cpus, placement->within };
	bool needs_caches =
		placement->type == TREADLE_CACHE_SPREAD || hwloc_obj_type_is_cache(placement->each);
	enum detail detail = needs_caches ? DETAIL_CACHES : DETAIL_CORES;

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		detail = MAX(detail, cpu_names_detail(texts[i]));
	return detail;
}

static void *none_left(const CpuSet *mask, const char *culprit, GError **error)
{
	g_autofree char *allowed = cpuset_text(mask);

	g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
	            "cannot bind: the program may use CPUs %s, and %s leaves none of them\n"
	            "Name some of those CPUs, or widen the program's cpuset.",
	            allowed, culprit);
	return NULL;
}

/* Keeps those of `cpus` that are in the mask or, if they may leave it, allowed by the cpuset. */
static void keep_permitted(CpuSet *cpus, const CpuSet *mask, bool may_leave)
{
	g_autoptr(CpuSet) outside = hwloc_bitmap_alloc();

	hwloc_bitmap_andnot(outside, cpus, mask);
	hwloc_bitmap_and(cpus, cpus, mask);
	if (may_leave && !hwloc_bitmap_iszero(outside)) {
		g_autoptr(CpuSet) granted = affinity_try(outside);
		hwloc_bitmap_or(cpus, cpus, granted);
	}
}

CpuSet *placement_cpus(const struct placement *placement, const struct machine *machine,
                       const CpuSet *mask, GError **error)
{
	if (!placement->cpus)
		return hwloc_bitmap_dup(mask);

	g_autoptr(CpuSet) cpus = cpu_names_parse(placement->cpus, machine, mask, error);
	if (!cpus) {
		g_prefix_error(error, "--cpus: ");
		return NULL;
	}
	if (hwloc_bitmap_intersects(cpus, mask)) {
		g_autoptr(CpuSet) reachable = machine_isolated(machine);
		hwloc_bitmap_or(reachable, reachable, mask);
		hwloc_bitmap_and(cpus, cpus, reachable);
	}
	keep_permitted(cpus, mask, !placement->within);
	return hwloc_bitmap_iszero(cpus) ? none_left(mask, "--cpus", error)
	                                 : g_steal_pointer(&cpus);
}

static GArray *spelled_order(const struct placement *placement, const struct machine *machine,
                             const CpuSet *mask, const CpuSet *usable, GError **error)
{
	g_autoptr(GArray) named = cpu_names_parse_order(placement->order, machine, mask, error);
	if (!named)
		return NULL;

	g_autoptr(CpuSet) cpus = cpuset_of_order(named);
	GArray *order = g_array_new(FALSE, FALSE, sizeof(int));
	keep_permitted(cpus, usable, !placement->cpus && !placement->within);
	for (guint i = 0; i < named->len; i++)
		if (hwloc_bitmap_isset(cpus, g_array_index(named, int, i)))
			g_array_append_val(order, g_array_index(named, int, i));
	return order;
}

static GPtrArray *one_cpu_each(const GArray *order)
{
	GPtrArray *places = cpuset_array_new();

	for (guint i = 0; i < order->len; i++) {
		g_ptr_array_add(places, hwloc_bitmap_alloc());
		hwloc_bitmap_only(places->pdata[i], g_array_index(order, int, i));
	}
	return places;
}

/* With --reserve, the threads that are not bound must be left somewhere to run. */
static void leave_room(GPtrArray *places, const CpuSet *mask)
{
	g_autoptr(CpuSet) rest = hwloc_bitmap_dup(mask);

	for (guint i = 0; i < places->len; i++) {
		hwloc_bitmap_andnot(rest, rest, places->pdata[i]);
		if (hwloc_bitmap_iszero(rest))
			g_ptr_array_set_size(places, i);
	}
}

GArray *placement_order(const struct placement *placement, const struct machine *machine,
                        const CpuSet *mask, GError **error)
{
	g_autoptr(CpuSet) usable = placement_cpus(placement, machine, mask, error);
	if (!usable)
		return NULL;
	g_autoptr(GArray) order = placement->order
	                                  ? spelled_order(placement, machine, mask, usable, error)
	                                  : machine_order(machine, placement->type, usable);
	if (!order)
		return NULL;
	if (!order->len)
		return none_left(usable,
		                 placement->order ? "the order"
		                 : placement->sct ? "the +sct string"
		                                  : "the detected topology",
		                 error);
	return g_steal_pointer(&order);
}

GPtrArray *placement_places(const struct placement *placement, const struct machine *machine,
                            const CpuSet *mask, GError **error)
{
	g_autoptr(GArray) order = placement_order(placement, machine, mask, error);
	if (!order)
		return NULL;

	g_autoptr(GPtrArray) places =
		placement->each == HWLOC_OBJ_PU
			? one_cpu_each(order)
			: machine_parts_in_order(machine, placement->each, order);
	if (!places->len) {
		g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
		            "cannot bind: the topology has no %s for --each\n"
		            "Choose one of the parts that 'treadle topo' shows.",
		            hwloc_obj_type_string(placement->each));
		return NULL;
	}
	if (placement->reserve)
		leave_room(places, mask);
	if (places->len)
		return g_steal_pointer(&places);
	g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
	            "cannot bind: --reserve would leave the other threads no CPU\n"
	            "Give the program more CPUs, or leave --reserve out.");
	return NULL;
}
