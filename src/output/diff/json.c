#include "output/diff/diff.h"
#include "output/text/json_parts.h"
#include "output/text/phrases.h"

/* A gil-log's figures are in ticks, and its keys say so. */
static void set_amount(const struct diff_output *output, json_t *object, const char *name,
                       json_t *value)
{
	g_autofree char *key =
		g_strconcat(name, output->infos[BEFORE]->ticks_only ? "_ticks" : "_ns", NULL);
	json_object_set_new(object, key, value);
}

/* The amount, and the same for each unit of the recording's length. */
static void set_total(const struct diff_output *output, enum side side, json_t *object,
                      const char *name, uint64_t amount)
{
	g_autofree char *key = g_strconcat(name, "_rate", NULL);

	set_amount(output, object, name, json_integer(amount));
	json_object_set_new(object, key, json_real(diff_rate(output->diff, side, amount) / 1e9));
}

static void set_percentiles(const struct diff_output *output, json_t *object, const char *name,
                            const struct histogram *histogram)
{
	static const struct {
		const char *name;
		double share;
	} percentiles[] = { { "p50", 0.5 }, { "p90", 0.9 }, { "p99", 0.99 }, { "max", 1 } };

	for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++) {
		g_autofree char *key = g_strconcat(percentiles[i].name, "_", name, NULL);
		uint64_t value = histogram_percentile(histogram, percentiles[i].share);
		set_amount(output, object, key,
		           histogram->count ? json_integer(value) : json_null());
	}
}

static json_t *totals_json(const struct diff_output *output, enum side side,
                           const struct totals *totals)
{
	json_t *object = json_pack("{si sI sI}", "threads", totals->threads, "holds",
	                           (json_int_t)totals->holds.count, "waits",
	                           (json_int_t)totals->waits.count);

	set_total(output, side, object, "held", totals->holds.sum);
	set_total(output, side, object, "wait", totals->waits.sum);
	for (size_t i = 0; i < G_N_ELEMENTS(blocked_states); i++)
		set_total(output, side, object, state_name(blocked_states[i]),
		          totals->blocked.ns[blocked_states[i]]);
	set_total(output, side, object, "held_up", held_up_ns(&totals->blocked));
	set_percentiles(output, object, "wait", &totals->waits);
	set_percentiles(output, object, "hold", &totals->holds);
	return object;
}

static json_t *side_json(const struct diff_output *output, enum side which)
{
	const struct diff_side *side = &output->diff->sides[which];
	g_auto(GStrv) gaps = phrase_gaps(side->analysis, output->infos[which]);
	g_autofree char *path = g_utf8_make_valid(output->paths[which], -1);
	json_t *notes = json_array();
	json_t *object = json_pack("{ss sb so}", "file", path, "complete",
	                           analysis_is_complete(side->analysis, output->infos[which]),
	                           "notes", notes);

	for (char **gap = gaps; *gap; gap++)
		json_array_append_new(notes, json_string(*gap));
	set_amount(output, object, "duration", json_integer(side->duration));
	json_object_update_new(object, totals_json(output, which, &side->totals));
	set_total(output, which, object, "handover", side->analysis->handover_ns);
	set_amount(output, object, "recurring_wait", json_integer(side->recurring_wait));
	set_amount(output, object, "recurring_lock_wait", json_integer(side->recurring_lock_wait));
	set_percentiles(output, object, "lock_wait", &side->blocked->waits);
	return object;
}

static json_t *pool_json(const struct diff_output *output, enum side side, const void *pair)
{
	const struct totals *totals = &((const struct pool_pair *)pair)->totals[side];
	return totals->threads ? totals_json(output, side, totals) : json_null();
}

static json_t *site_pair_json(const struct diff_output *output, enum side side, const void *pair)
{
	const struct blame *blame = ((const struct site_pair *)pair)->blame[side];
	if (!blame)
		return json_null();

	json_t *object =
		blame->site ? frame_json(output->diff->sides[side].analysis->catalog, blame->site)
			    : json_pack("{sn sn sn}", "file", "line", "function");
	set_total(output, side, object, "wait", blame->wait_ns);
	return object;
}

static json_t *finding_json(const struct diff_output *output, enum side side, const void *pair)
{
	const struct finding *finding = ((const struct finding_pair *)pair)->finding[side];
	return finding ? json_pack("{ss ss}", "text", finding->text, "advice", finding->advice)
	               : json_null();
}

typedef json_t *half_json(const struct diff_output *output, enum side side, const void *pair);

static void add_pair(json_t *list, const struct diff_output *output, const char *key,
                     const char *name, half_json *half, const void *pair)
{
	json_array_append_new(list, json_pack("{ss* so so}", key, name, "before",
	                                      half(output, BEFORE, pair), "after",
	                                      half(output, AFTER, pair)));
}

static json_t *verdict_json(const struct verdict *verdict)
{
	static const char *const names[MEASURES] = { "wait_rate", "recurring_wait_ns",
		                                     "held_up_rate", "recurring_lock_wait_ns" };
	json_t *checks = json_array();

	for (enum measure measure = 0; measure < MEASURES; measure++) {
		const struct check *check = &verdict->checks[measure];
		double scale = measure == MEASURE_WAITING || measure == MEASURE_HELD_UP ? 1e9 : 1;
		json_array_append_new(checks,
		                      json_pack("{ss sf sf sf sb}", "measure", names[measure],
		                                "before", check->values[BEFORE] / scale, "after",
		                                check->values[AFTER] / scale, "limit",
		                                check->limit / scale, "regressed",
		                                check->values[AFTER] > check->limit));
	}
	return json_pack("{sb so}", "regressed", verdict->regressed, "measures", checks);
}

static json_t *sites_json(const struct diff_output *output, const GArray *pairs)
{
	json_t *list = json_array();

	for (guint i = 0; i < pairs->len; i++)
		add_pair(list, output, "name", NULL, site_pair_json,
		         &g_array_index(pairs, struct site_pair, i));
	return list;
}

json_t *diff_json(const struct diff_output *output)
{
	const struct diff *diff = output->diff;
	json_t *threads = json_array(), *findings = json_array();

	for (guint i = 0; i < diff->pools->len; i++) {
		const struct pool_pair *pool = &g_array_index(diff->pools, struct pool_pair, i);
		add_pair(threads, output, "name", pool->name, pool_json, pool);
	}
	for (guint i = 0; i < diff->findings->len; i++) {
		const struct finding_pair *pair =
			&g_array_index(diff->findings, struct finding_pair, i);
		add_pair(findings, output, "kind", pair->kind, finding_json, pair);
	}
	return json_pack("{so so so so so so so*}", "before", side_json(output, BEFORE), "after",
	                 side_json(output, AFTER), "threads", threads, "blame",
	                 sites_json(output, diff->sites), "culprits",
	                 sites_json(output, diff->culprits), "findings", findings, "check",
	                 output->verdict ? verdict_json(output->verdict) : NULL);
}
