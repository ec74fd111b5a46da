/* The CPUs near a network card, a disk or a GPU. The machine needs DETAIL_DEVICES. */
#pragma once

#include "topology/cpuset.h"
#include "topology/machine.h"

/* For "os=eth0" or "pci=0000:03:00.0". */
CpuSet *machine_near_device(const struct machine *machine, const char *name, GError **error);
/* A set for each GPU, in the order of their PCI addresses, which is nvidia-smi's too. */
GPtrArray *machine_gpus(const struct machine *machine);
