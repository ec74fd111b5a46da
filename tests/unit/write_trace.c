/*
 * usage: write_trace OUT < JSON
 * Writes the catalog, facts and events that tests/scripted.py has read from a script.
 */
#include "base/outfile.h"
#include "trace/writer.h"

static uint64_t number(json_t *row, size_t column)
{
	return json_integer_value(json_array_get(row, column));
}

static const char *text(json_t *row, size_t column)
{
	return json_string_value(json_array_get(row, column));
}

static void define(struct catalog *catalog, json_t *row)
{
	uint32_t a = number(row, 1), b = number(row, 2);
	const void *entries[TABLE_COUNT] = {
		[TABLE_PROCESS] = &(struct process_entry){ a, b, text(row, 3), text(row, 4) },
		[TABLE_RESOURCE] = &(struct resource_entry){ a, b, number(row, 3),
		                                             .type = text(row, 4), text(row, 5) },
		[TABLE_THREAD] = &(struct thread_entry){ a, b, text(row, 3), text(row, 4) },
		[TABLE_FRAME] =
			&(struct frame_entry){ a, b, text(row, 3), text(row, 4), text(row, 5) },
		[TABLE_STACK] = &(struct stack_entry){ a, b },
		[TABLE_TEXT] = &(struct text_entry){ text(row, 1) },
	};

	catalog_add(catalog, number(row, 0), entries[number(row, 0)]);
}

static void play(struct encoder *encoder, json_t *events, uint64_t end)
{
	for (size_t i = 0; i < json_array_size(events); i++) {
		json_t *row = json_array_get(events, i);
		struct event event = { number(row, 0), number(row, 1), number(row, 2),
			               number(row, 3), number(row, 4) };

		if (event.kind)
			encoder_add(encoder, &event, 1);
		else
			encoder_flush(encoder, event.time);
	}
	encoder_flush(encoder, end);
}

int main(int argc, char **argv)
{
	g_autoptr(json_t) script = json_loadf(stdin, 0, NULL);
	FILE *file = argc == 2 && script ? outfile_open(argv[1], true, NULL) : NULL;

	if (!file)
		return 2;

	struct catalog *catalog = catalog_create();
	json_t *entries = json_object_get(script, "catalog");
	for (size_t i = 0; i < json_array_size(entries); i++)
		define(catalog, json_array_get(entries, i));
	json_object_update(catalog_facts(catalog), json_object_get(script, "facts"));

	struct writer *writer = writer_create(file, argv[1], catalog);
	struct encoder *encoder = encoder_create(writer_add, writer);
	play(encoder, json_object_get(script, "events"),
	     json_integer_value(json_object_get(script, "end")));
	encoder_destroy(encoder);
	bool written = writer_finish(writer, NULL);
	catalog_destroy(catalog);
	return !written;
}
