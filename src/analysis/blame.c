#include "analysis/blame.h"

#include "analysis/cpu.h"
#include "analysis/sums.h"
#include "base/units.h"

enum {
	/* Of history a GIL, after merging. A wait that outlasts it is blamed on its later part. */
	PIECES_MAX = 1 << 15,
	SAMPLES_MAX = 1 << 16,
};

/* One thread holding the GIL in one stack while somebody waited, for `held` of its length. */
struct piece {
	uint64_t start, end, held;
	uint32_t thread, stack;
	bool collecting;
};

/* The waiting that one thread caused in one stack; its key is those two. */
struct share {
	struct sum sum;
	uint64_t held_ns, longest_hold;
	uint32_t gil;
};

/* Waiting by site, with the thread and stack that had the largest part in it. */
struct site_share {
	struct sum sum;
	struct blame blame;
};

struct candidate {
	struct stall stall;
	bool retaken, resolved;
};

struct blame_state {
	struct sums *shares;
	GPtrArray *histories; /* arrays of piece, by GIL */
	GArray *samples;      /* of EVENT_NATIVE */
	struct candidate stalls[STALLS_KEPT];
	struct candidate *shortest;
};

static void free_history(gpointer history)
{
	if (history)
		g_array_unref(history);
}

void blame_create(struct analysis *analysis)
{
	struct blame_state *state = analysis->blame_state = g_new0(struct blame_state, 1);

	state->shares = sums_create(sizeof(struct share));
	state->histories = g_ptr_array_new_with_free_func(free_history);
	state->samples = g_array_new(FALSE, FALSE, sizeof(struct event));
	state->shortest = state->stalls;
}

void blame_destroy(struct analysis *analysis)
{
	struct blame_state *state = analysis->blame_state;

	sums_destroy(state->shares);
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
	GArray *samples = analysis->blame_state->samples;
	g_autoptr(sums_t) counts = sums_create(sizeof(struct sum));

	for (guint i = samples->len;
	     i-- && g_array_index(samples, struct event, i).time >= when.from;) {
		const struct event *sample = &g_array_index(samples, struct event, i);
		if (sample->thread == thread && sample->time <= when.to)
			sum_add(sums_at(counts, SUM_KEY(sample->value)), 1);
	}

	const struct sum *most = sums_top(counts);
	/* One sample proves nothing, and the bytecode loop is no native call. */
	if (!most || most->total < 2 ||
	    g_str_has_prefix(catalog_frame(analysis->catalog, most->key.ids[0])->function,
	                     "_PyEval_EvalFrame"))
		return 0;
	return most->key.ids[0];
}

static uint64_t overlap(const struct piece *piece, const struct stall *stall)
{
	uint64_t start = MAX(piece->start, stall->start);
	uint64_t end = MIN(piece->end, stall->start + stall->wait_ns);

	return start < end ? (double)(end - start) * piece->held / (piece->end - piece->start) : 0;
}

void blame_explain(struct analysis *analysis, struct stall *stall, bool retaken)
{
	GArray *history = history_of(analysis->blame_state, stall->gil);
	g_autoptr(sums_t) sites = sums_create(sizeof(struct site_share));
	uint64_t collecting = 0;

	for (guint i = 0; i < history->len; i++) {
		const struct piece *piece = &g_array_index(history, struct piece, i);
		uint64_t ns = piece->thread == stall->thread ? 0 : overlap(piece, stall);
		if (piece->collecting)
			collecting += ns;
		if (!ns || piece->collecting)
			continue;
		uint32_t frame = catalog_site(analysis->catalog, piece->stack);
		struct site_share *site = sums_at(sites, SUM_KEY(piece->thread, frame));
		if (sum_add(&site->sum, ns))
			site->blame =
				(struct blame){ frame, piece->stack, piece->thread, .wait_ns = 0 };
	}

	const struct site_share *most = sums_top(sites);
	if (!most)
		return;
	stall->culprit_thread = most->blame.thread;
	stall->culprit_stack = most->blame.stack;
	stall->culprit_ns = MIN(most->sum.total, stall->wait_ns);
	stall->collecting = collecting > stall->wait_ns / 3;
	/* Samples name a call only when the culprit's time was one long hold. */
	if (most->sum.largest >= 15 * NS_PER_MS && !retaken)
		stall->culprit_native = blame_native_frame(
			analysis, stall->culprit_thread,
			(struct window){ stall->start, stall->start + stall->wait_ns });
}

/* Put off until history is about to be dropped, since most stalls are soon outdone. */
static void find_culprits(struct analysis *analysis)
{
	struct blame_state *state = analysis->blame_state;

	for (struct candidate *each = state->stalls; each < state->stalls + STALLS_KEPT; each++) {
		if (each->stall.wait_ns && !each->resolved)
			blame_explain(analysis, &each->stall, each->retaken);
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
	GArray *history = history_of(analysis->blame_state, span->resource);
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
	struct blame_state *state = analysis->blame_state;

	if (wait->end - wait->start <= state->shortest->stall.wait_ns)
		return;

	struct candidate fresh = { .stall = { .thread = wait->thread,
		                              .gil = wait->resource,
		                              .stack = wait->stack,
		                              .start = wait->start,
		                              .wait_ns = wait->end - wait->start,
		                              .stopped = cpu_was_stopped(analysis, wait->thread,
		                                                         wait->start),
		                              .cut = wait->flags & SPAN_CUT },
		                   .retaken = wait->flags & SPAN_RETAKEN };

	*state->shortest = fresh;
	for (struct candidate *each = state->stalls; each < state->stalls + STALLS_KEPT; each++)
		if (each->stall.wait_ns < state->shortest->stall.wait_ns)
			state->shortest = each;
}

static struct share *share_of(struct blame_state *state, const struct span *span)
{
	struct share *share = sums_at(state->shares, SUM_KEY(span->thread, span->stack));

	share->gil = span->resource;
	return share;
}

void blame_prefetch(struct analysis *analysis, const struct span *spans, size_t count)
{
	struct sum_key keys[128];
	size_t wanted = 0;

	for (size_t i = 0; i < count && wanted < G_N_ELEMENTS(keys); i++) {
		keys[wanted] = SUM_KEY(spans[i].thread, spans[i].stack);
		wanted += spans[i].kind == SPAN_BLAME;
	}
	sums_prefetch(analysis->blame_state->shares, keys, wanted);
}

void blame_piece(struct analysis *analysis, const struct span *span)
{
	if (span->kind == SPAN_BLAME) {
		struct share *share = share_of(analysis->blame_state, span);

		sum_add(&share->sum, span->weight);
		share->held_ns += span->end - span->start;
	}
	remember(analysis, span);
}

void blame_hold(struct analysis *analysis, const struct span *hold)
{
	if (hold->stack) {
		struct share *share = share_of(analysis->blame_state, hold);
		share->longest_hold = MAX(share->longest_hold, hold->weight);
	}
}

void blame_native(struct analysis *analysis, const struct event *event)
{
	make_room(analysis, analysis->blame_state->samples, SAMPLES_MAX);
	g_array_append_vals(analysis->blame_state->samples, event, 1);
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
	g_autoptr(sums_t) sites = sums_create(sizeof(struct site_share));
	g_autoptr(GPtrArray) shares = sums_ranked(analysis->blame_state->shares);

	for (guint i = 0; i < shares->len; i++) {
		const struct share *share = shares->pdata[i];
		uint32_t thread = share->sum.key.ids[0], stack = share->sum.key.ids[1];

		if (!share->sum.total || (gil && (share->gil != gil || thread == except_thread)))
			continue;
		uint32_t frame = catalog_site(analysis->catalog, stack);
		struct site_share *site = sums_at(sites, SUM_KEY(frame));
		/* The shares come largest first. */
		if (sum_add(&site->sum, share->sum.total))
			site->blame = (struct blame){ frame, stack, thread, .wait_ns = 0 };
		site->blame.wait_ns = site->sum.total;
		site->blame.held_ns += share->held_ns;
		site->blame.max_hold_ns = MAX(site->blame.max_hold_ns, share->longest_hold);
	}

	g_autoptr(GPtrArray) order = sums_ranked(sites);
	for (guint i = 0; i < order->len; i++)
		g_array_append_val(ranked, ((struct site_share *)order->pdata[i])->blame);
}

void blame_finish(struct analysis *analysis)
{
	struct blame_state *state = analysis->blame_state;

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
