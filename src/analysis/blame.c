/* Who caused the waiting: in total by site, and for each of the longest waits. */
#include "analysis/state.h"
#include "base/units.h"

enum {
	/* Of history a GIL, after merging. A wait that outlasts it is blamed on its later part. */
	PIECES_MAX = 1 << 15,
	SAMPLES_MAX = 1 << 16,
	RECENT_SHARES = 2048,
	STARVED = STALLS_KEPT, /* the extra place among the stalls */
};

/* One thread holding the GIL in one stack while somebody waited, for `held` of its length. */
struct piece {
	uint64_t start, end, held;
	uint32_t thread, stack;
	bool collecting;
};

struct share {
	uint64_t key; /* thread and stack, or thread and site */
	uint64_t ns, longest;
	uint32_t gil, stack;
};

struct candidate {
	struct stall stall;
	bool retaken, resolved;
};

struct blame_state {
	GHashTable *shares;
	struct share *recent[RECENT_SHARES];
	GPtrArray *histories; /* arrays of piece, by GIL */
	GArray *samples;      /* of EVENT_NATIVE */
	struct candidate stalls[STALLS_KEPT + 1];
	struct candidate *shortest;
};

static GHashTable *shares_create(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

static uint32_t share_thread(const struct share *share)
{
	return share->key >> 32;
}

static struct share *share_for(GHashTable *shares, uint32_t thread, uint32_t place)
{
	/* Scrambled, since the hash keeps little more than the key's low half. */
	uint64_t key = (uint64_t)thread << 32 | (uint32_t)(place + thread * 0x9e3779b1U);
	struct share *share = g_hash_table_lookup(shares, &key);

	if (!share) {
		share = g_new(struct share, 1);
		*share = (struct share){ .key = key, .stack = place };
		g_hash_table_add(shares, share);
	}
	return share;
}

static void free_history(gpointer history)
{
	if (history)
		g_array_unref(history);
}

void blame_create(struct analysis *analysis)
{
	struct blame_state *state = analysis->state->blame = g_new0(struct blame_state, 1);

	state->shares = shares_create();
	state->histories = g_ptr_array_new_with_free_func(free_history);
	state->samples = g_array_new(FALSE, FALSE, sizeof(struct event));
	state->shortest = state->stalls;
}

void blame_destroy(struct analysis *analysis)
{
	struct blame_state *state = analysis->state->blame;

	g_hash_table_unref(state->shares);
	g_ptr_array_unref(state->histories);
	g_array_unref(state->samples);
	g_free(state);
}

static GArray *history_of(struct blame_state *state, uint32_t gil)
{
	if (gil >= state->histories->len)
		g_ptr_array_set_size(state->histories, gil + 1);
	if (!state->histories->pdata[gil])
		state->histories->pdata[gil] = g_array_new(FALSE, FALSE, sizeof(struct piece));
	return state->histories->pdata[gil];
}

uint32_t blame_native_frame(const struct analysis *analysis, uint32_t thread, struct window when)
{
	GArray *samples = analysis->state->blame->samples;
	g_autoptr(GHashTable) counts = shares_create();
	struct share *most = NULL;

	for (guint i = samples->len;
	     i-- && g_array_index(samples, struct event, i).time >= when.from;) {
		const struct event *sample = &g_array_index(samples, struct event, i);
		if (sample->thread != thread || sample->time > when.to)
			continue;
		struct share *count = share_for(counts, 0, sample->value);
		if (++count->ns > (most ? most->ns : 0))
			most = count;
	}
	/* One sample proves nothing, and the bytecode loop is no native call. */
	if (!most || most->ns < 2 ||
	    g_str_has_prefix(catalog_frame(analysis->catalog, most->stack)->function,
	                     "_PyEval_EvalFrame"))
		return 0;
	return most->stack;
}

static uint64_t overlap(const struct piece *piece, const struct stall *stall)
{
	uint64_t start = MAX(piece->start, stall->start);
	uint64_t end = MIN(piece->end, stall->start + stall->wait_ns);

	return start < end ? (double)(end - start) * piece->held / (piece->end - piece->start) : 0;
}

static void find_culprit(struct analysis *analysis, struct candidate *candidate)
{
	struct stall *stall = &candidate->stall;
	GArray *history = history_of(analysis->state->blame, stall->gil);
	g_autoptr(GHashTable) sites = shares_create();
	struct share *most = NULL;
	uint64_t collecting = 0;

	for (guint i = 0; i < history->len; i++) {
		const struct piece *piece = &g_array_index(history, struct piece, i);
		uint64_t ns = piece->thread == stall->thread ? 0 : overlap(piece, stall);
		if (piece->collecting)
			collecting += ns;
		if (!ns || piece->collecting)
			continue;
		struct share *site = share_for(sites, piece->thread,
		                               catalog_site(analysis->catalog, piece->stack));
		site->ns += ns;
		if (ns > site->longest) {
			site->longest = ns;
			site->stack = piece->stack;
		}
		if (!most || site->ns > most->ns)
			most = site;
	}
	if (!most)
		return;
	stall->culprit_thread = share_thread(most);
	stall->culprit_stack = most->stack;
	stall->culprit_ns = MIN(most->ns, stall->wait_ns);
	stall->collecting = collecting > stall->wait_ns / 3;
	/* Samples name a call only when the culprit's time was one long hold. */
	if (most->longest >= 15 * NS_PER_MS && !candidate->retaken)
		stall->culprit_native = blame_native_frame(
			analysis, stall->culprit_thread,
			(struct window){ stall->start, stall->start + stall->wait_ns });
}

/* Put off until history is about to be dropped, since most stalls are soon outdone. */
static void find_culprits(struct analysis *analysis)
{
	struct blame_state *state = analysis->state->blame;

	for (struct candidate *each = state->stalls; each <= state->stalls + STARVED; each++) {
		if (each->stall.wait_ns && !each->resolved)
			find_culprit(analysis, each);
		each->resolved = true;
	}
}

static void make_room(struct analysis *analysis, GArray *array, guint max)
{
	if (array->len < max)
		return;
	find_culprits(analysis);
	g_array_remove_range(array, 0, max / 2);
}

static void remember(struct analysis *analysis, const struct span *span)
{
	GArray *history = history_of(analysis->state->blame, span->resource);
	struct piece piece = { span->start,  span->end,   span->end - span->start,
		               span->thread, span->stack, span->kind == SPAN_COLLECT };
	struct piece *last =
		history->len ? &g_array_index(history, struct piece, history->len - 1) : NULL;

	if (last && last->thread == piece.thread && last->stack == piece.stack &&
	    !last->collecting && !piece.collecting && piece.start < last->end + 20 * NS_PER_US) {
		last->end = MAX(last->end, piece.end);
		last->held += piece.held;
		return;
	}
	make_room(analysis, history, PIECES_MAX);
	g_array_append_val(history, piece);
}

void blame_wait(struct analysis *analysis, const struct span *wait)
{
	struct blame_state *state = analysis->state->blame;

	if (wait->end - wait->start <= state->shortest->stall.wait_ns &&
	    !(wait->flags & SPAN_RETAKEN))
		return;

	struct candidate fresh = { .stall = { .thread = wait->thread,
		                              .gil = wait->resource,
		                              .stack = wait->stack,
		                              .start = wait->start,
		                              .wait_ns = wait->end - wait->start },
		                   .retaken = wait->flags & SPAN_RETAKEN };

	if (fresh.retaken && fresh.stall.wait_ns > state->stalls[STARVED].stall.wait_ns)
		state->stalls[STARVED] = fresh;
	if (fresh.stall.wait_ns <= state->shortest->stall.wait_ns)
		return;
	*state->shortest = fresh;
	for (struct candidate *each = state->stalls; each < state->stalls + STALLS_KEPT; each++)
		if (each->stall.wait_ns < state->shortest->stall.wait_ns)
			state->shortest = each;
}

static struct share *share_of(struct blame_state *state, const struct span *span)
{
	struct share **recent = &state->recent[(span->stack + span->thread * 251) % RECENT_SHARES];

	if (!*recent || (*recent)->stack != span->stack || share_thread(*recent) != span->thread)
		*recent = share_for(state->shares, span->thread, span->stack);
	(*recent)->gil = span->resource;
	return *recent;
}

void blame_piece(struct analysis *analysis, const struct span *span)
{
	if (span->kind == SPAN_BLAME)
		share_of(analysis->state->blame, span)->ns += span->weight;
	remember(analysis, span);
}

void blame_hold(struct analysis *analysis, const struct span *hold)
{
	if (hold->stack) {
		struct share *share = share_of(analysis->state->blame, hold);
		share->longest = MAX(share->longest, hold->weight);
	}
}

void blame_native(struct analysis *analysis, const struct event *event)
{
	make_room(analysis, analysis->state->blame->samples, SAMPLES_MAX);
	g_array_append_vals(analysis->state->blame->samples, event, 1);
}

static int by_wait(gconstpointer left, gconstpointer right)
{
	const struct blame *a = left, *b = right;
	return a->wait_ns != b->wait_ns ? (a->wait_ns < b->wait_ns ? 1 : -1)
	                                : (int)(a->site - b->site);
}

static int by_length(gconstpointer left, gconstpointer right)
{
	const struct stall *a = left, *b = right;
	return a->wait_ns != b->wait_ns ? (a->wait_ns < b->wait_ns ? 1 : -1) : a->start > b->start;
}

/* Adds up the shares by site, largest first; `gil` 0 stands for every GIL. */
static void rank_sites(const struct analysis *analysis, uint32_t gil, uint32_t except_thread,
                       GArray *ranked)
{
	g_autoptr(GHashTable) sites = shares_create();
	GHashTableIter iterator;
	struct share *share;

	g_hash_table_iter_init(&iterator, analysis->state->blame->shares);
	while (g_hash_table_iter_next(&iterator, (gpointer *)&share, NULL)) {
		if (!share->ns ||
		    (gil && (share->gil != gil || share_thread(share) == except_thread)))
			continue;
		uint32_t frame = catalog_site(analysis->catalog, share->stack);
		struct share *site = share_for(sites, 0, frame);
		/* Here `ns` is the site's place in the list plus one, and `longest` its best share.
		 */
		if (!site->ns) {
			g_array_append_vals(ranked, &(struct blame){ .site = frame }, 1);
			site->ns = ranked->len;
		}
		struct blame *blame = &g_array_index(ranked, struct blame, site->ns - 1);
		blame->wait_ns += share->ns;
		blame->max_hold_ns = MAX(blame->max_hold_ns, share->longest);
		if (share->ns > site->longest) {
			site->longest = share->ns;
			blame->stack = share->stack;
			blame->thread = share_thread(share);
		}
	}
	g_array_sort(ranked, by_wait);
}

void blame_finish(struct analysis *analysis)
{
	struct blame_state *state = analysis->state->blame;

	find_culprits(analysis);
	for (int i = 0; i < STALLS_KEPT; i++)
		if (state->stalls[i].stall.wait_ns)
			g_array_append_val(analysis->stalls, state->stalls[i].stall);
	g_array_sort(analysis->stalls, by_length);
	rank_sites(analysis, 0, 0, analysis->blame);
}

GArray *blame_sites(const struct analysis *analysis, uint32_t gil, uint32_t except_thread)
{
	GArray *ranked = g_array_new(FALSE, FALSE, sizeof(struct blame));

	rank_sites(analysis, gil, except_thread, ranked);
	return ranked;
}

const struct stall *blame_worst_starved(const struct analysis *analysis)
{
	const struct stall *stall = &analysis->state->blame->stalls[STARVED].stall;
	return stall->wait_ns ? stall : NULL;
}
