#include "capture/stacks/stack_inference.h"

#include <glib.h>

uint32_t stack_inference_charge(struct stack_inference *stack_inference, uint32_t at_drop,
                                uint64_t length, uint32_t sampled)
{
	if (!at_drop)
		return sampled;

	/* Lengths are classed by factors of four. */
	uint64_t key = (uint64_t)at_drop << 8 | g_bit_storage(length) / 2;
	struct sampled_hold *known = &stack_inference->known[(key * 0x9e3779b97f4a7c15 >> 40) %
	                                                     G_N_ELEMENTS(stack_inference->known)];
	if (sampled)
		*known = (struct sampled_hold){ key, sampled };
	return known->key == key ? known->stack : at_drop;
}
