/*
 * Which blamed line became which. Between two recordings lines move, are edited, and are checked
 * out in other folders, so they are paired in rounds, from the surest evidence to the weakest.
 */
#include <string.h>

#include "analysis/diff/diff.h"

enum evidence {
	PATH = 1,
	FOLDER = 2, /* the file's name and its folder's */
	NAME = 4,   /* the file's name */
	LINE = 8,
	SOURCE = 16,
	ALONE = 32, /* pairs only when each side has one line left with this evidence */
};

/* The function must always be the same. */
static const unsigned rounds[] = {
	PATH | SOURCE | LINE, PATH | SOURCE, FOLDER | SOURCE, NAME | SOURCE,  SOURCE | ALONE,
	PATH | LINE,          FOLDER | LINE, NAME | LINE,     FOLDER | ALONE, NAME | ALONE,
};

struct candidate {
	const struct blame *blame; /* NULL once it is paired */
	const struct frame_entry *frame;
};

struct group {
	GQueue members[SIDES];
};

static const char *last_parts(const char *path, int parts)
{
	const char *at = path + strlen(path);

	while (at > path && (at[-1] != '/' || --parts))
		at--;
	return at;
}

static char *key_for(const struct frame_entry *frame, unsigned evidence)
{
	const char *file = evidence & PATH     ? frame->file
	                   : evidence & FOLDER ? last_parts(frame->file, 2)
	                   : evidence & NAME   ? last_parts(frame->file, 1)
	                                       : "";

	if ((evidence & SOURCE) && !*frame->source)
		return NULL;
	return g_strdup_printf("%s\n%s\n%u\n%s", frame->function, file,
	                       evidence & LINE ? frame->line : 0,
	                       evidence & SOURCE ? frame->source : "");
}

static void group_destroy(void *data)
{
	struct group *group = data;

	g_queue_clear(&group->members[BEFORE]);
	g_queue_clear(&group->members[AFTER]);
	g_free(group);
}

static void pair_up(struct group *group, unsigned evidence, GArray *pairs)
{
	GQueue *members = group->members;

	if ((evidence & ALONE) && (members[BEFORE].length > 1 || members[AFTER].length > 1))
		return;
	while (members[BEFORE].length && members[AFTER].length) {
		struct site_pair pair;
		for (enum side side = BEFORE; side < SIDES; side++) {
			struct candidate *candidate = g_queue_pop_head(&members[side]);
			pair.blame[side] = g_steal_pointer(&candidate->blame);
		}
		g_array_append_val(pairs, pair);
	}
}

static void run_round(GArray *const candidates[SIDES], unsigned evidence, GArray *pairs)
{
	g_autoptr(GHashTable) index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(group_destroy);

	for (enum side side = BEFORE; side < SIDES; side++) {
		for (guint i = 0; i < candidates[side]->len; i++) {
			struct candidate *candidate =
				&g_array_index(candidates[side], struct candidate, i);
			g_autofree char *key =
				candidate->blame ? key_for(candidate->frame, evidence) : NULL;
			if (!key)
				continue;
			struct group *group = g_hash_table_lookup(index, key);
			if (!group) {
				g_ptr_array_add(groups, group = g_new0(struct group, 1));
				g_hash_table_insert(index, g_steal_pointer(&key), group);
			}
			g_queue_push_tail(&group->members[side], candidate);
		}
	}
	for (guint i = 0; i < groups->len; i++)
		pair_up(groups->pdata[i], evidence, pairs);
}

static int compare_lines(const void *a, const void *b)
{
	const struct candidate *left = a, *right = b;
	return (left->frame->line > right->frame->line) - (left->frame->line < right->frame->line);
}

/* In order of line, so that equal lines of one function pair up first with first. */
static GArray *list_candidates(const struct catalog *catalog, const GArray *lines)
{
	GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));

	for (guint i = 0; i < lines->len; i++) {
		const struct blame *blame = &g_array_index(lines, struct blame, i);
		struct candidate candidate = { blame, catalog_frame(catalog, blame->site) };
		g_array_append_val(candidates, candidate);
	}
	g_array_sort(candidates, compare_lines);
	return candidates;
}

void diff_match_sites(const struct catalog *const catalogs[SIDES], GArray *const blame[SIDES],
                      GArray *pairs)
{
	GArray *const candidates[SIDES] = { list_candidates(catalogs[BEFORE], blame[BEFORE]),
		                            list_candidates(catalogs[AFTER], blame[AFTER]) };

	for (size_t i = 0; i < G_N_ELEMENTS(rounds); i++)
		run_round(candidates, rounds[i], pairs);
	for (enum side side = BEFORE; side < SIDES; side++) {
		for (guint i = 0; i < candidates[side]->len; i++) {
			struct site_pair pair = { 0 };
			pair.blame[side] =
				g_array_index(candidates[side], struct candidate, i).blame;
			if (pair.blame[side])
				g_array_append_val(pairs, pair);
		}
		g_array_unref(candidates[side]);
	}
}
