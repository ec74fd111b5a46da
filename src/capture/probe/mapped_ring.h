/* A ring's file as the recorder has it: its memory, and whether its process is still there. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mapped_ring {
	void *memory;
	size_t size;
	uint32_t version; /* tells the kinds of ring apart */
	int fd, pid;
	uint64_t checked_at;
	bool gone; /* the process has ended, or run another program */
};

/* Closes `received`. False for anything but a ring of a kind and size that can be read. */
bool mapped_ring_init(struct mapped_ring *ring, int received, int pid);
void mapped_ring_deinit(struct mapped_ring *ring);

/* Updates `gone`: every time if `urgent`, else now and then. */
void mapped_ring_check(struct mapped_ring *ring, uint64_t now, bool urgent);
