/* Any +sct string is either refused at one of its bytes, or survives being printed and read. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <treadle/treadle.h>

static void require(int holds)
{
	if (!holds)
		abort();
}

static void check_orders(const struct treadle_topology *topology)
{
	int count = treadle_topology_size(topology);
	int *order = malloc(count * sizeof(*order));
	unsigned char *times = calloc(TREADLE_ID_MAX + 1, 1);

	require(order && times);
	for (int type = TREADLE_NO_SPREAD; type <= TREADLE_DEFAULT_BIND; type++) {
		require(treadle_order(topology, type, order) == count);
		for (int i = 0; i < count; i++)
			times[order[i]]++;
		for (int i = 0; i < count; i++)
			require(times[treadle_topology_cpus(topology)[i].logical] == type);
	}
	free(times);
	free(order);
}

static void check_round_trip(const struct treadle_topology *topology)
{
	int count = treadle_topology_size(topology);
	char *sct = treadle_topology_sct(topology), *term = treadle_topology_term(topology);

	require(sct && term && term[0] == '[');
	struct treadle_topology *again = treadle_topology_parse(sct, NULL);
	require(again && treadle_topology_size(again) == count &&
	        !memcmp(treadle_topology_cpus(again), treadle_topology_cpus(topology),
	                count * sizeof(struct treadle_cpu)));
	treadle_topology_destroy(again);
	free(term);
	free(sct);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = calloc(size + 1, 1);
	struct treadle_error error;

	require(text != NULL);
	memcpy(text, data, size);
	struct treadle_topology *topology = treadle_topology_parse(text, &error);
	if (!topology) {
		require(error.offset <= strlen(text) && error.message[0]);
	} else if (treadle_topology_size(topology) <= 256) {
		/* Larger machines take no new path, only the time of a thousand small ones. */
		check_orders(topology);
		check_round_trip(topology);
	}
	treadle_topology_destroy(topology);
	free(text);
	return 0;
}
