#include "trace/writer.h"

#include <errno.h>

#include "base/outfile.h"
#include "trace/format.h"

struct writer {
	FILE *file;
	char *path;
	struct catalog *catalog;
	json_t *facts; /* as last written */
	int failure;
};

static void write_bytes(struct writer *writer, const void *data, size_t size)
{
	if (!writer->failure &&
	    (fwrite(data, 1, size, writer->file) < size || fflush(writer->file)))
		writer->failure = errno;
}

static void write_chunk(struct writer *writer, enum chunk_kind kind, const void *data, size_t size)
{
	g_autoptr(GBytes) chunk = chunk_pack((struct chunk_header){ .kind = kind }, data, size);
	write_bytes(writer, g_bytes_get_data(chunk, NULL), g_bytes_get_size(chunk));
}

static void write_catalog(struct writer *writer, bool all)
{
	g_autoptr(GByteArray) entries = g_byte_array_new();
	json_t *facts = catalog_facts(writer->catalog);

	catalog_encode(writer->catalog, all, entries);
	if (entries->len)
		write_chunk(writer, CHUNK_CATALOG, entries->data, entries->len);
	if (all || !json_equal(facts, writer->facts)) {
		g_autofree char *text = json_dumps(facts, JSON_COMPACT);
		write_chunk(writer, CHUNK_FACTS, text, strlen(text));
		json_decref(writer->facts);
		writer->facts = json_deep_copy(facts);
	}
}

struct writer *writer_create(FILE *file, const char *path, struct catalog *catalog)
{
	struct file_header header = { .version = FORMAT_VERSION, .size = sizeof(header) };
	struct writer *writer = g_new(struct writer, 1);

	*writer = (struct writer){ .file = file, .path = g_strdup(path), .catalog = catalog };
	memcpy(header.magic, FILE_MAGIC, sizeof(header.magic));
	write_bytes(writer, &header, sizeof(header));
	write_catalog(writer, true);
	return writer;
}

void writer_add(void *writer, GBytes *chunk, uint64_t start, uint64_t end)
{
	write_catalog(writer, false);
	write_bytes(writer, g_bytes_get_data(chunk, NULL), g_bytes_get_size(chunk));
}

bool writer_failed(const struct writer *writer)
{
	return writer->failure;
}

bool writer_finish(struct writer *writer, GError **error)
{
	/* A second copy, so that one damaged chunk cannot cost the whole trace its names. */
	write_catalog(writer, true);
	write_chunk(writer, CHUNK_END, "", 0);

	bool written = outfile_close(writer->file, writer->path, writer->failure ? NULL : error);
	if (writer->failure)
		written = outfile_error(writer->path, writer->failure, error);
	json_decref(writer->facts);
	g_free(writer->path);
	g_free(writer);
	return written;
}
