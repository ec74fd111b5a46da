#include "topology/devices.h"

#include "base/error.h"
#include "topology/parts.h"

enum {
	PCI_BASE_CLASS_DISPLAY = 0x03,
	PCI_BASE_CLASS_ACCELERATOR = 0x12,
	/* These make the console adapters of servers, which are display devices but no GPUs. */
	PCI_VENDOR_ASPEED = 0x1a03,
	PCI_VENDOR_MATROX = 0x102b,
	PCI_VENDOR_HUAWEI = 0x19e5,
};

static CpuSet *cpus_near(hwloc_topology_t hwloc, hwloc_obj_t device)
{
	return hwloc_bitmap_dup(hwloc_get_non_io_ancestor_obj(hwloc, device)->cpuset);
}

CpuSet *machine_near_device(const struct machine *machine, const char *name, GError **error)
{
	hwloc_topology_t hwloc = machine->hwloc;
	const char *wanted = strchr(name, '=') + 1;
	g_autoptr(GString) known = g_string_new(NULL);
	hwloc_obj_t device = NULL;

	if (hwloc && g_ascii_tolower(*name) == 'p' &&
	    (device = hwloc_get_pcidev_by_busidstring(hwloc, wanted)))
		return cpus_near(hwloc, device);
	while (hwloc && (device = hwloc_get_next_osdev(hwloc, device))) {
		if (!g_strcmp0(device->name, wanted))
			return cpus_near(hwloc, device);
		g_string_append_printf(known, " os=%s", device->name ?: "");
	}
	g_set_error(
		error, TREADLE_ERROR, ERROR_USAGE,
		"the machine has no device %s\nFor a bond or a bridge, name a card behind it.%s%s",
		name, known->len ? "\nIt has:" : "", known->str);
	return NULL;
}

static bool is_gpu(const struct hwloc_pcidev_attr_s *pci)
{
	if (pci->class_id >> 8 == PCI_BASE_CLASS_ACCELERATOR)
		return true;
	return pci->class_id >> 8 == PCI_BASE_CLASS_DISPLAY &&
	       pci->vendor_id != PCI_VENDOR_ASPEED && pci->vendor_id != PCI_VENDOR_MATROX &&
	       pci->vendor_id != PCI_VENDOR_HUAWEI;
}

static int compare_addresses(const void *left, const void *right)
{
	const struct hwloc_pcidev_attr_s *a = &(*(const hwloc_obj_t *)left)->attr->pcidev;
	const struct hwloc_pcidev_attr_s *b = &(*(const hwloc_obj_t *)right)->attr->pcidev;
	return (int)a->domain - (int)b->domain ?: a->bus - b->bus ?: a->dev - b->dev ?: a->func - b->func;
}

GPtrArray *machine_gpus(const struct machine *machine)
{
	g_autoptr(GPtrArray) gpus = g_ptr_array_new();
	GPtrArray *sets = cpuset_array_new();

	for (hwloc_obj_t device = NULL;
	     machine->hwloc && (device = hwloc_get_next_pcidev(machine->hwloc, device));)
		if (is_gpu(&device->attr->pcidev))
			g_ptr_array_add(gpus, device);
	g_ptr_array_sort(gpus, compare_addresses);
	for (guint i = 0; i < gpus->len; i++)
		g_ptr_array_add(sets, cpus_near(machine->hwloc, gpus->pdata[i]));
	return sets;
}
