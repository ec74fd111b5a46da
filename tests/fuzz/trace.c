/*
 * Any bytes as a trace, through the analysis, both reports and every export. Checksums would stop a
 * fuzzer at the door, so the input is cut into payloads that are then packed as sound chunks.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "output/export/export.h"
#include "output/report/json.h"
#include "output/report/text.h"
#include "trace/format.h"

static void append_chunk(GByteArray *file, struct chunk_header header, const void *data,
                         size_t size)
{
	g_autoptr(GBytes) chunk = chunk_pack(header, data, size);
	g_byte_array_append(file, g_bytes_get_data(chunk, NULL), g_bytes_get_size(chunk));
}

/* So that small ids in the events name something. */
static void append_catalog(GByteArray *file)
{
	struct catalog *catalog = catalog_create();
	g_autoptr(GByteArray) entries = g_byte_array_new();

	for (uint32_t id = 1; id < 4; id++) {
		catalog_add(catalog, TABLE_PROCESS, &(struct process_entry){ id, .name = "p" });
		catalog_add(catalog, TABLE_RESOURCE, &(struct resource_entry){ id, .python = "3" });
		catalog_add(catalog, TABLE_THREAD, &(struct thread_entry){ id, id, "t", "" });
		catalog_add(catalog, TABLE_FRAME, &(struct frame_entry){ id, id, "f", "g", "h" });
		catalog_add(catalog, TABLE_STACK, &(struct stack_entry){ id - 1, id });
		catalog_add(catalog, TABLE_TEXT, &(struct text_entry){ "0" });
	}
	for (int kind = 1; kind <= RESOURCE_KINDS; kind++)
		catalog_add(catalog, TABLE_RESOURCE, &(struct resource_entry){ 1, .kind = kind });
	catalog_encode(catalog, true, entries);
	append_chunk(file, (struct chunk_header){ .kind = CHUNK_CATALOG }, entries->data,
	             entries->len);
	catalog_destroy(catalog);
}

static void build(GByteArray *file, const uint8_t *data, size_t size)
{
	struct file_header header = { .version = FORMAT_VERSION, .size = sizeof(header) };
	uint64_t time = 0;

	memcpy(header.magic, FILE_MAGIC, sizeof(header.magic));
	g_byte_array_append(file, (const uint8_t *)&header, sizeof(header));
	append_catalog(file);
	for (const uint8_t *end = data + size; end - data >= 4;) {
		struct chunk_header chunk = { .kind = data[0] % 6,
			                      .count = data[2],
			                      .restated = data[3] >> 6 };
		size_t length = MIN(data[1] * 4, end - data - 4);

		chunk.start = time + (data[0] >> 7);
		chunk.end = time = chunk.start + (UINT64_C(1) << data[3] % 64) / 2;
		if (chunk.kind)
			append_chunk(file, chunk, data + 4, length);
		else
			g_byte_array_append(file, data + 4, length);
		data += 4 + length;
	}
}

static void export_all(struct trace *trace, const struct analysis *analysis, FILE *out)
{
	struct export_job job = { .trace = trace,
		                  .catalog = trace_catalog(trace),
		                  .analysis = analysis,
		                  .window = { analysis->start, analysis->end },
		                  .notes = (const char *[]){ "a note", NULL },
		                  .axis = axis_of_trace(trace),
		                  .out = out };

	export_svg(&job);
	export_perfetto(&job);
	export_pprof(&job);
	export_jsonl(&job);
	job.axis.gil = 1;
	if (catalog_is_gil(job.catalog, job.axis.gil))
		export_gil_log(&job);
}

static void report_on(struct trace *trace, struct window window)
{
	static FILE *nowhere;
	const struct trace_info *info = trace_info(trace);
	g_autoptr(strips_t) strips = strips_create(window);
	g_autoptr(analysis_t) analysis =
		analyse_trace(trace, &(struct analysis_options){ .window = window,
	                                                         .spans = strips_add,
	                                                         .events = strips_add_counters,
	                                                         .context = strips });

	nowhere = nowhere ?: fopen("/dev/null", "w");
	json_decref(report_json(analysis, info));
	report_text(&(struct terminal){ nowhere, false }, analysis, info, strips,
	            &(struct report_options){ true, true });
	export_all(trace, analysis, nowhere);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GByteArray) file = g_byte_array_new();
	int fd = memfd_create("trace", 0);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);

	build(file, data, size);
	g_autoptr(trace_t) trace =
		write(fd, file->data, file->len) > 0 ? trace_open(path, NULL) : NULL;
	if (trace) {
		const struct trace_info *info = trace_info(trace);
		report_on(trace,
		          (struct window){ info->start +
		                                   (size & 1) * (info->end - info->start) / 4096,
		                           info->end });
	}
	close(fd);
	return 0;
}
