/*
 * Waiting and running by stack, as a gzipped pprof profile. Protobuf messages merge when they are
 * joined, so the profile is written as many small ones and only the sums stay in memory.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "analysis/sums.h"
#include "base/text.h"
#include "output/export/export.h"
#include "src/output/export/pprof.pb-c.h"

enum {
	CAUSED, /* these two are about the GIL */
	SUFFERED,
	WAIT_CAUSED,
	WAIT_SUFFERED,
	RUNNING,
	VALUES,
	SUMS_MAX = 1 << 18, /* then they are written, and pprof adds up any repeats */
	MAPPING = 1,
};

struct stack_sum {
	struct sum by; /* its key is the thread, the stack and the state */
	int64_t values[VALUES];
};

struct profile {
	const struct export_job *job;
	z_stream zip;
	GHashTable *strings, *functions;
	struct sums *sums;
	bool *located;            /* by frame; a frame's location has the same id */
	uint64_t unknown, nobody; /* the ids of two locations that are no frame */
};

static void write_zipped(struct profile *profile, const uint8_t *data, size_t size, int flush)
{
	uint8_t zipped[16384];

	profile->zip.next_in = data;
	profile->zip.avail_in = size;
	do {
		profile->zip.next_out = zipped;
		profile->zip.avail_out = sizeof(zipped);
		deflate(&profile->zip, flush);
		fwrite(zipped, 1, sizeof(zipped) - profile->zip.avail_out, profile->job->out);
	} while (!profile->zip.avail_out);
}

static void write_part(struct profile *profile, const Pprof__Profile *part)
{
	g_autofree uint8_t *packed = g_malloc(pprof__profile__get_packed_size(part));
	write_zipped(profile, packed, pprof__profile__pack(part, packed), Z_NO_FLUSH);
}

/* Writes a profile whose only content is one element of a repeated field. */
#define WRITE_ELEMENT(profile, field, element)                                                     \
	do {                                                                                       \
		Pprof__Profile part_ = PPROF__PROFILE__INIT;                                       \
		__auto_type element_ = element;                                                    \
		part_.n_##field = 1;                                                               \
		part_.field = &element_;                                                           \
		write_part(profile, &part_);                                                       \
	} while (0)

/* pprof prints strings to a terminal as they are. */
static int64_t string_index(struct profile *profile, const char *text)
{
	void *index;

	if (!g_hash_table_lookup_extended(profile->strings, text, NULL, &index)) {
		g_autofree char *safe = text_printable(text);
		index = GUINT_TO_POINTER(g_hash_table_size(profile->strings));
		g_hash_table_insert(profile->strings, g_strdup(text), index);
		WRITE_ELEMENT(profile, strings, safe);
	}
	return GPOINTER_TO_UINT(index);
}

static uint64_t function_id(struct profile *profile, const struct frame_entry *frame)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.name = string_index(profile, frame->function);
	function.file = string_index(profile, frame->file);
	uint64_t key = (uint64_t)function.name << 32 | function.file;
	function.id = GPOINTER_TO_UINT(g_hash_table_lookup(profile->functions, &key));
	if (!function.id) {
		function.id = g_hash_table_size(profile->functions) + 1;
		g_hash_table_insert(profile->functions, g_memdup2(&key, sizeof(key)),
		                    GUINT_TO_POINTER(function.id));
		WRITE_ELEMENT(profile, functions, &function);
	}
	return function.id;
}

static void write_location(struct profile *profile, uint64_t id, const struct frame_entry *frame)
{
	Pprof__Line line = PPROF__LINE__INIT;
	Pprof__Location location = PPROF__LOCATION__INIT;

	line.function = function_id(profile, frame);
	line.number = frame->line;
	location.id = id;
	location.mapping = MAPPING;
	location.line = &line;
	WRITE_ELEMENT(profile, locations, &location);
}

static void list_locations(struct profile *profile, uint32_t stack, GArray *locations)
{
	const struct catalog *catalog = profile->job->catalog;

	for (; stack; stack = catalog_stack(catalog, stack)->caller) {
		uint64_t frame = catalog_stack(catalog, stack)->frame;
		if (!frame || frame >= profile->unknown)
			continue;
		if (!profile->located[frame])
			write_location(profile, frame, catalog_frame(catalog, frame));
		profile->located[frame] = true;
		g_array_append_val(locations, frame);
	}
}

static void write_sample(struct profile *profile, struct stack_sum *sum)
{
	const struct catalog *catalog = profile->job->catalog;
	uint32_t thread = sum->by.key.ids[0], state = sum->by.key.ids[2];
	g_autoptr(GArray) locations = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	Pprof__Label name = PPROF__LABEL__INIT, process = PPROF__LABEL__INIT,
		     manner = PPROF__LABEL__INIT;
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	Pprof__Label *labels[] = { &manner, &name, &process };

	list_locations(profile, sum->by.key.ids[1], locations);
	if (!locations->len)
		g_array_append_vals(
			locations,
			thread || state != STATE_GIL ? &profile->unknown : &profile->nobody, 1);
	manner.key = string_index(profile, "state");
	manner.text = string_index(profile, state_name(state));
	sample.n_labels = 1;
	sample.labels = labels;
	if (thread) {
		uint32_t pid =
			catalog_process(catalog, catalog_thread(catalog, thread)->process)->pid;
		g_autofree char *digits = g_strdup_printf("%u", pid);
		name.key = string_index(profile, "thread");
		name.text = string_index(profile, catalog_thread_name(catalog, thread));
		process.key = string_index(profile, "pid");
		process.text = string_index(profile, digits);
		sample.n_labels += pid ? 2 : 1;
	}
	sample.n_locations = locations->len;
	sample.locations = &g_array_index(locations, uint64_t, 0);
	sample.n_values = VALUES;
	sample.values = sum->values;
	WRITE_ELEMENT(profile, samples, &sample);
}

static void write_sums(struct profile *profile)
{
	g_autoptr(GPtrArray) sums = sums_ranked(profile->sums);

	for (guint i = 0; i < sums->len; i++) {
		struct stack_sum *sum = sums->pdata[i];
		const struct thread_figures *thread = id_array_at(
			profile->job->analysis->threads, struct thread_figures, sum->by.key.ids[0]);
		/* Samples say how a thread's running time divides, and its total how much there
		 * was. */
		sum->values[RUNNING] = sampled_running_ns(thread, sum->values[RUNNING]);
		write_sample(profile, sum);
	}
	sums_clear(profile->sums);
}

static void add(struct profile *profile, int value, uint32_t thread, uint32_t stack,
                enum thread_state state, uint64_t ns)
{
	if (ns)
		((struct stack_sum *)sums_at(profile->sums, SUM_KEY(thread, stack, state)))
			->values[value] += ns;
}

/* A wait for the outside world is the end of its own chain. */
static void add_blocked(struct profile *profile, const struct span *wait)
{
	bool outside =
		catalog_traits(profile->job->catalog, wait->resource)->shape == SHAPE_OUTSIDE;
	uint64_t length = wait->end - wait->start;

	add(profile, WAIT_SUFFERED, wait->thread, wait->stack, wait->state, length);
	add(profile, WAIT_CAUSED, outside ? wait->thread : wait->culprit,
	    outside ? wait->stack : span_culprit_stack(wait), wait->state, length);
}

static void add_spans(void *context, const struct span *spans, size_t count)
{
	struct profile *profile = context;

	for (const struct span *span = spans; span < spans + count; span++) {
		if (span->kind == SPAN_WAIT || span->kind == SPAN_BLAME)
			add(profile, span->kind == SPAN_WAIT ? SUFFERED : CAUSED, span->thread,
			    span->stack, STATE_GIL, span->weight);
		else if (span->kind == SPAN_BLOCKED && !(span->flags & (SPAN_IDLE | SPAN_INNER)))
			add_blocked(profile, span);
		else if (span->kind == SPAN_SAMPLE)
			add(profile, RUNNING, span->thread, span->stack, STATE_RUNNING,
			    span->weight);
	}
	if (sums_size(profile->sums) > SUMS_MAX)
		write_sums(profile);
}

/* So that the running times add up to the report's. */
static void write_unsampled_running(struct profile *profile)
{
	const GArray *threads = profile->job->analysis->threads;

	for (uint32_t id = 1; id < threads->len; id++) {
		const struct thread_figures *thread =
			&g_array_index(threads, struct thread_figures, id);
		uint64_t rest = thread->time.ns[STATE_RUNNING] -
		                sampled_running_ns(thread, thread->sampled_ns);
		if (thread->seen && rest)
			write_sample(profile,
			             &(struct stack_sum){ .by.key = SUM_KEY(id, 0, STATE_RUNNING),
			                                  .values[RUNNING] = rest });
	}
}

static void write_heading(struct profile *profile)
{
	static const char *const names[] = { "caused", "suffered", "wait_caused", "wait_suffered",
		                             "running" };
	const struct export_job *job = profile->job;
	bool in_time = job->axis.unit == AXIS_TIME;

	string_index(profile, "");
	for (int value = 0; value < VALUES; value++) {
		Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
		type.name = string_index(profile, names[value]);
		type.unit = string_index(profile, in_time ? "nanoseconds" : "ticks");
		WRITE_ELEMENT(profile, sample_types, &type);
	}
	for (const char *const *note = job->notes; *note; note++)
		WRITE_ELEMENT(profile, comments, string_index(profile, *note));

	/* It says that every frame has its name, so pprof looks for no binary. */
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	mapping.id = MAPPING;
	mapping.file = string_index(profile, "python");
	mapping.has_functions = mapping.has_files = mapping.has_lines = true;
	WRITE_ELEMENT(profile, mappings, &mapping);

	Pprof__Profile part = PPROF__PROFILE__INIT;
	part.has_duration_ns = in_time;
	part.duration_ns = job->window.to - job->window.from;
	part.has_default_sample_type = true;
	part.default_sample_type = string_index(
		profile, names[analysis_has_gil(job->analysis) ? CAUSED : WAIT_CAUSED]);
	write_part(profile, &part);

	write_location(profile, profile->unknown,
	               &(struct frame_entry){ .file = "", .function = "[unknown stack]" });
	write_location(profile, profile->nobody,
	               &(struct frame_entry){ .file = "", .function = "[hand-over]" });
}

/* GLib's own hash of a 64-bit number once ignored its upper half. */
static guint hash_pair(const void *key)
{
	return *(const uint64_t *)key * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

void export_pprof(const struct export_job *job)
{
	uint32_t frames = MAX(catalog_size(job->catalog, TABLE_FRAME), 1);
	struct profile profile = {
		.job = job,
		.strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.functions = g_hash_table_new_full(hash_pair, g_int64_equal, g_free, NULL),
		.sums = sums_create(sizeof(struct stack_sum)),
		.located = g_new0(bool, frames),
		.unknown = frames,
		.nobody = frames + 1,
	};
	const int gzip_window = MAX_WBITS + 16;

	if (deflateInit2(&profile.zip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip_window, 8,
	                 Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("out of memory");
	write_heading(&profile);
	export_replay(job, add_spans, NULL, &profile);
	write_sums(&profile);
	if (job->axis.unit == AXIS_TIME)
		write_unsampled_running(&profile);
	if (job->analysis->handover_ns)
		write_sample(&profile,
		             &(struct stack_sum){ .by.key = SUM_KEY(0, 0, STATE_GIL),
		                                  .values[CAUSED] = job->analysis->handover_ns });
	write_zipped(&profile, NULL, 0, Z_FINISH);

	deflateEnd(&profile.zip);
	g_hash_table_destroy(profile.strings);
	g_hash_table_destroy(profile.functions);
	sums_destroy(profile.sums);
	g_free(profile.located);
}
