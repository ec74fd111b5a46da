/* convoy: a thread that needs little of the GIL queues behind a busy one after each system call. */
#include "analysis/blame.h"
#include "analysis/rules/gil_holds.h"
#include "analysis/rules/wording.h"
#include "analysis/sums.h"

#define CONVOY_WAIT NS_PER_MS
/* This much is worth a finding however long the thread lives. */
#define CONVOY_TIME (250 * NS_PER_MS)
/* A thread that has not queued for this long has left the convoy. */
#define CALM NS_PER_S

enum {
	CONVOY_WAITS = 10,
	PHASE_WAITS = 3,
};

/* A run of one thread's waits behind a holder that had to be asked. */
struct phase {
	struct window when, worst;
	uint64_t waits, wait_ns;
	uint64_t held_before, held_ns;
};

struct victim {
	struct sum sum;   /* by thread: the waiting in each phase that was a convoy */
	struct phase all; /* those phases together */
	uint64_t length;  /* of those phases */
	struct phase open;
	uint32_t gil;
	uint64_t collected_at; /* when another thread of its GIL last handed it a result */
};

struct convoys {
	struct sums *victims;
	struct sums *overruns; /* by GIL; `largest` is the end of its latest long hold or pause */
};

static void report_convoy(struct analysis *analysis, const struct victim *worst, struct blame site,
                          const struct sum *all)
{
	uint32_t thread = worst->sum.key.ids[0];
	g_autofree char *where = describe_site(analysis, site.stack);
	g_autofree char *others =
		all->count > 1
			? g_strdup_printf(" So did %s more.", format_count(all->count - 1).text)
			: g_strdup("");

	report_finding(
		analysis,
		(struct finding){
			.kind = "convoy",
			.text = g_strdup_printf(
				"%s queued behind a busy thread %s after a system call or sleep, "
				"%s each time and %s of %s.%s Those waits were mostly for %s at "
				"%s.",
				catalog_thread_name(analysis->catalog, thread),
				format_times(worst->all.waits).text,
				format_duration(worst->sum.total / worst->all.waits).text,
				format_share(worst->sum.total, worst->length).text,
				format_duration(worst->length).text, others,
				catalog_thread_name(analysis->catalog, site.thread), where),
			.advice = advise_fair_policy(analysis, site.site,
	                                             "lets brief users of the GIL go first",
	                                             "move the busy work to another process"),
			.cost_ns = all->total,
			.thread = site.thread,
			.stack = site.stack,
			.start = worst->all.worst.from,
			.end = worst->all.worst.to,
			.victim = thread,
		});
}

static void *create(void)
{
	struct convoys *convoys = g_new(struct convoys, 1);

	*convoys = (struct convoys){ sums_create(sizeof(struct victim)),
		                     sums_create(sizeof(struct sum)) };
	return convoys;
}

static void destroy(void *state)
{
	struct convoys *convoys = state;

	sums_destroy(convoys->victims);
	sums_destroy(convoys->overruns);
	g_free(convoys);
}

static void keep_longer(struct window *worst, struct window other)
{
	if (other.to - other.from > worst->to - worst->from)
		*worst = other;
}

static void end_phase(struct victim *victim)
{
	struct phase phase = victim->open;
	uint64_t length = phase.when.to - phase.when.from;

	victim->open = (struct phase){ 0 };
	/* A stray wait or two is no convoy, however much of its own brief phase it fills. */
	if (phase.waits < PHASE_WAITS || phase.wait_ns < phase.held_ns ||
	    phase.wait_ns < length / 50)
		return;
	sum_add(&victim->sum, phase.wait_ns);
	victim->all.waits += phase.waits;
	victim->length += length;
	keep_longer(&victim->all.worst, phase.worst);
}

static void on_account(struct analysis *analysis, void *state, const struct hold_account *account)
{
	struct convoys *convoys = state;

	if (!account->again && (hold_is_long(analysis, account) || hold_is_gc_pause(account)))
		sum_add(sums_at(convoys->overruns, SUM_KEY(account->hold.resource)),
		        account->hold.end);
}

/* A thread that collects the results of busy ones gains nothing from a quicker turn. */
static void on_blocked(struct analysis *analysis, struct convoys *convoys, const struct span *span)
{
	unsigned kind = catalog_resource(analysis->catalog, span->resource)->kind;
	uint32_t gil = THREAD_FIGURES(span->thread)->gil;

	if ((kind == RESOURCE_FUTURE || kind == RESOURCE_JOIN) &&
	    !(span->flags & (SPAN_ABANDONED | SPAN_OPEN)) && gil &&
	    THREAD_FIGURES(span->responsible)->gil == gil)
		((struct victim *)sums_at(convoys->victims, SUM_KEY(span->thread)))->collected_at =
			span->end;
}

static void on_span(struct analysis *analysis, void *state, const struct span *wait)
{
	struct convoys *convoys = state;

	if (wait->kind == SPAN_BLOCKED) {
		on_blocked(analysis, convoys, wait);
		return;
	}
	if (wait->flags & SPAN_REQUESTED ||
	    GIL_FIGURES(wait->resource)->last_forced_drop <= wait->start)
		return;

	const struct sum *overrun = sums_find(convoys->overruns, SUM_KEY(wait->resource));
	if ((overrun && overrun->largest > wait->start) || wait_is_starved(analysis, wait))
		return;

	struct victim *victim = sums_at(convoys->victims, SUM_KEY(wait->thread));
	struct phase *phase = &victim->open;
	uint64_t held = THREAD_FIGURES(wait->thread)->holds.sum;

	if (victim->collected_at && victim->collected_at + CONVOY_WAIT > wait->start)
		return;
	if (wait->start > phase->when.to + CALM)
		end_phase(victim);
	if (!phase->waits++) {
		phase->when.from = wait->start;
		phase->held_before = held;
	}
	phase->when.to = wait->end;
	phase->wait_ns += wait->end - wait->start;
	phase->held_ns = held - phase->held_before;
	keep_longer(&phase->worst, (struct window){ wait->start, wait->end });
	victim->gil = wait->resource;
}

static void on_thread_end(struct analysis *analysis, void *state, const struct event *event,
                          bool inside)
{
	struct convoys *convoys = state;
	const struct victim *victim = sums_find(convoys->victims, SUM_KEY(event->thread));

	if (victim && victim->all.waits + victim->open.waits < CONVOY_WAITS)
		sums_remove(convoys->victims, SUM_KEY(event->thread));
}

/* The site with most waiting by ordinary holds; blank when longer ones leave it next to nothing. */
static struct blame find_busy_site(struct analysis *analysis, const struct victim *victim)
{
	g_autoptr(GArray) sites = blame_sites(analysis, victim->gil, victim->sum.key.ids[0]);
	struct blame busiest = { 0 };
	uint64_t total = 0, ordinary = 0;

	for (guint i = 0; i < sites->len; i++) {
		struct blame site = g_array_index(sites, struct blame, i);
		uint64_t explained = explained_wait_ns(analysis, site);

		total += site.wait_ns;
		/* A line whose waiting is mostly long holds is one cause, and has its finding. */
		if (explained > site.wait_ns / 2)
			continue;
		site.wait_ns -= explained;
		ordinary += site.wait_ns;
		if (site.wait_ns > busiest.wait_ns)
			busiest = site;
	}
	return ordinary >= total / 10 ? busiest : (struct blame){ 0 };
}

static void find_convoy(struct analysis *analysis, void *state)
{
	struct convoys *convoys = state;
	g_autoptr(GPtrArray) victims = sums_ranked(convoys->victims);
	const struct victim *worst = NULL;
	struct sum all = { 0 };

	for (guint i = 0; i < victims->len; i++) {
		struct victim *victim = victims->pdata[i];
		const struct thread_figures *thread = THREAD_FIGURES(victim->sum.key.ids[0]);

		end_phase(victim);
		if (victim->all.waits >= CONVOY_WAITS &&
		    victim->sum.total >= MIN(CONVOY_TIME, thread_life(thread) / 50) &&
		    sum_add(&all, victim->sum.total))
			worst = victim;
	}

	struct blame site = worst ? find_busy_site(analysis, worst) : (struct blame){ 0 };
	if (site.wait_ns)
		report_convoy(analysis, worst, site, &all);
}

const struct rule_family convoy_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_WAIT) | KIND_BIT(SPAN_BLOCKED),
	.shortest_span_ns = CONVOY_WAIT,
	.span = on_span,
	.event_kinds = KIND_BIT(EVENT_THREAD_END),
	.event = on_thread_end,
	.account = on_account,
	.finish = find_convoy,
};
