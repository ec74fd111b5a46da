/* Reading a command's words, and printing its help, from the same lists of options. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "output/text/terminal.h"

enum {
	/* What getopt_long() returns for an operand, and for the first option with no letter. */
	OPERAND = 1,
	FIRST_LONG = 256,
};

static const GOptionEntry help_options[] = {
	{ "help", 'h', 0, G_OPTION_ARG_NONE, NULL, "Show this help", NULL },
	{ 0 },
};

static void add_entries(GPtrArray *entries, const GOptionEntry *list)
{
	for (; list && list->long_name; list++)
		g_ptr_array_add(entries, (void *)list);
}

/* Binding's come last, which is where help shows them. */
static GPtrArray *list_entries(const struct usage *usage)
{
	GPtrArray *entries = g_ptr_array_new();

	for (size_t i = 0; i < G_N_ELEMENTS(usage->options); i++)
		add_entries(entries, usage->options[i]);
	add_entries(entries, help_options);
	add_entries(entries, usage->binding_options);
	return entries;
}

static bool takes_value(const GOptionEntry *entry)
{
	return entry->arg != G_OPTION_ARG_NONE;
}

static char *spelling(const GOptionEntry *entry)
{
	char letter[] = { '-', entry->short_name, ',', ' ', 0 };

	return g_strconcat(entry->short_name ? letter : "", "--", entry->long_name,
	                   takes_value(entry) ? "=" : NULL, entry->arg_description, NULL);
}

static G_GNUC_NORETURN void show_help(const struct usage *usage, const GPtrArray *entries)
{
	g_autofree char *examples = g_strchomp(g_strdup(usage->examples));
	g_auto(GStrv) summary = g_strsplit(usage->summary, "\n", -1);
	const struct terminal terminal = { .out = stdout };
	size_t width = 0;

	for (guint i = 0; i < entries->len; i++) {
		g_autofree char *names = spelling(entries->pdata[i]);
		width = MAX(width, strlen(names));
	}
	printf("Usage:\n  %s [OPTION...] %s\n\n", g_get_prgname(), usage->operands ?: "");
	for (char **line = summary; *line; line++)
		terminal_wrap(&terminal, NULL, "", 0, "%s", *line);
	puts("\nOptions:");
	for (guint i = 0; i < entries->len; i++) {
		const GOptionEntry *entry = entries->pdata[i];
		g_autofree char *names = spelling(entry);
		if (entry->flags & G_OPTION_FLAG_HIDDEN)
			continue;
		if (entry == usage->binding_options)
			puts("\nBinding Options:");
		g_autofree char *lead = g_strdup_printf("  %-*s  ", (int)width, names);
		terminal_wrap(&terminal, NULL, lead, strlen(lead), "%s", entry->description);
	}
	printf("\nExamples:\n%s\n", examples);
	exit(cli_close_output(0));
}

static int code_of(const GPtrArray *entries, guint index)
{
	return ((const GOptionEntry *)entries->pdata[index])->short_name ?: FIRST_LONG + (int)index;
}

static const GOptionEntry *find_entry(const GPtrArray *entries, int code)
{
	for (guint i = 0; i < entries->len; i++)
		if (code_of(entries, i) == code)
			return entries->pdata[i];
	return NULL;
}

static void store(const GOptionEntry *entry, const char *value)
{
	gint64 number;

	if (!takes_value(entry)) {
		*(gboolean *)entry->arg_data = !(entry->flags & G_OPTION_FLAG_REVERSE);
	} else if (entry->arg == G_OPTION_ARG_INT) {
		if (!g_ascii_string_to_signed(value, 10, INT_MIN, INT_MAX, &number, NULL))
			cli_usage_error("--%s: '%s' is not a whole number", entry->long_name,
			                value);
		*(int *)entry->arg_data = number;
	} else if (entry->arg == G_OPTION_ARG_FILENAME_ARRAY) {
		GStrv *list = entry->arg_data;
		guint count = *list ? g_strv_length(*list) : 0;
		*list = g_renew(char *, *list, count + 2);
		(*list)[count] = g_strdup(value);
		(*list)[count + 1] = NULL;
	} else {
		g_assert(entry->arg == G_OPTION_ARG_FILENAME);
		g_free(*(char **)entry->arg_data);
		*(char **)entry->arg_data = g_strdup(value);
	}
}

/* `word` is the one being read, and `entry` its option, if that is known. */
static G_GNUC_NORETURN void refuse(const char *word, const GOptionEntry *entry)
{
	if (entry && takes_value(entry))
		cli_usage_error("--%s needs a value, %s", entry->long_name, entry->arg_description);
	if (entry)
		cli_usage_error("--%s takes no value", entry->long_name);
	if (optopt && word[2])
		cli_usage_error("unknown option -%c in '%s'", optopt, word);
	cli_usage_error("unknown option '%s'", word);
}

static char *long_form(char *word)
{
	static char *const forms[][2] = { { "+sbt", "--bind" },
		                          { "+stbt", "--try-bind" },
		                          { "+sct", "--sct" } };
	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
		if (!strcmp(word, forms[i][0]))
			return forms[i][1];
	return word;
}

GStrv cli_parse(const struct usage *usage, int argc, char **argv)
{
	g_autoptr(GPtrArray) entries = list_entries(usage);
	g_autoptr(GArray) longs = g_array_new(TRUE, TRUE, sizeof(struct option));
	/* Operands come in their order, and getopt_long() prints no complaint of its own. */
	g_autoptr(GString) letters = g_string_new("-:");

	for (guint i = 0; i < entries->len; i++) {
		const GOptionEntry *entry = entries->pdata[i];
		struct option option = { entry->long_name, takes_value(entry), NULL,
			                 code_of(entries, i) };
		g_array_append_val(longs, option);
		if (entry->short_name)
			g_string_append_printf(letters, "%c%s", entry->short_name,
			                       takes_value(entry) ? ":" : "");
	}

	g_autoptr(GStrvBuilder) operands = g_strv_builder_new();
	while (optind < argc) {
		const char *word = argv[optind] = long_form(argv[optind]);
		int code =
			getopt_long(argc, argv, letters->str, (struct option *)longs->data, NULL);
		const GOptionEntry *entry = find_entry(entries, code);

		if (code == OPERAND)
			g_strv_builder_add(operands, optarg);
		else if (entry == help_options)
			show_help(usage, entries);
		else if (entry)
			store(entry, optarg);
		else if (code != -1)
			refuse(word, find_entry(entries, optopt));
		if (code == -1 || (code == OPERAND && usage->takes_command))
			break;
	}
	g_strv_builder_addv(operands, (const char **)argv + optind);
	return g_strv_builder_end(operands);
}
