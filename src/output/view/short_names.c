#include "output/view/short_names.h"

#include <stdbool.h>
#include <string.h>

#include "base/text.h"
#include "output/text/terminal.h"

enum {
	WORDS_MAX = 32,    /* the last one takes the rest of a name */
	SHORTEST_STUB = 3, /* fewer characters of a word say nothing */
};

struct word {
	char *text;
	guint names; /* how many of the long names have it */
	bool cut;
};

/* A word ends with its punctuation: "pool-", "12_", "worker". Returns their number. */
static int split(const char *name, struct word *words)
{
	int count = 0;

	for (const char *end; *name; name = end) {
		end = name + (count == WORDS_MAX - 1 ? strlen(name) : strcspn(name, " ._-/:"));
		end += strspn(end, " ._-/:");
		words[count++] = (struct word){ .text = g_strndup(name, end - name) };
	}
	return count;
}

static char *join(const struct word *words, int count)
{
	GString *text = g_string_new(NULL);

	for (int i = 0; i < count; i++) {
		g_string_append(text, words[i].text);
		if (words[i].cut && (*words[i].text || !i || !words[i - 1].cut))
			g_string_append(text, "…");
	}
	return g_string_free(text, FALSE);
}

/* Keeps as much of the word's start as leaves the name `excess` columns narrower. */
static void cut(struct word *word, size_t excess)
{
	size_t width = text_width(word->text), kept = width - MIN(width, excess + 1);

	word->cut = true;
	if (kept < SHORTEST_STUB)
		kept = 0;
	/* A rough cut first bounds the work for a huge word. */
	*g_utf8_offset_to_pointer(word->text, MIN(g_utf8_strlen(word->text, -1), 8 * (long)kept)) =
		0;
	while (text_width(word->text) > kept)
		*g_utf8_prev_char(word->text + strlen(word->text)) = 0;
}

static char *shorten(const char *name, size_t columns, GHashTable *counts)
{
	struct word words[WORDS_MAX];
	int count = split(name, words);
	char *text = g_strdup(name);

	for (int i = 0; i < count; i++)
		words[i].names = GPOINTER_TO_UINT(g_hash_table_lookup(counts, words[i].text));
	for (int left = count; left > 1 && text_width(text) > columns; left--) {
		struct word *commonest = NULL;
		for (struct word *word = words; word < words + count; word++)
			if (!word->cut && word->names > (commonest ? commonest->names : 1))
				commonest = word;
		if (!commonest)
			break;
		cut(commonest, text_width(text) - columns);
		g_free(text);
		text = join(words, count);
	}
	for (int i = 0; i < count; i++)
		g_free(words[i].text);
	g_autofree char *rarest = text;
	return text_fit(rarest, columns);
}

void shorten_names(GPtrArray *names, size_t columns)
{
	g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct word words[WORDS_MAX];

	for (guint i = 0; i < names->len; i++) {
		g_autofree char *raw = names->pdata[i];
		const char *name = names->pdata[i] = text_printable(raw);
		int count = text_width(name) > columns ? split(name, words) : 0;
		for (struct word *word = words; word < words + count; word++) {
			guint seen = GPOINTER_TO_UINT(g_hash_table_lookup(counts, word->text));
			g_hash_table_insert(counts, word->text, GUINT_TO_POINTER(seen + 1));
		}
	}
	for (guint i = 0; i < names->len; i++) {
		if (text_width(names->pdata[i]) <= columns)
			continue;
		g_autofree char *name = names->pdata[i];
		/* Python's own names differ in their numbers. */
		names->pdata[i] = g_str_has_prefix(name, "Thread-")
		                          ? terminal_fit(name, columns)
		                          : shorten(name, columns, counts);
	}
}
