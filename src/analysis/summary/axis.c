#include "analysis/summary/axis.h"

enum {
	POINTS_MAX = 1 << 15
};

const char *axis_name(struct axis axis)
{
	return axis.unit == AXIS_TIME ? "time" : "ticks";
}

struct label axis_amount(struct axis axis, uint64_t amount)
{
	if (axis.unit == AXIS_TIME)
		return format_duration(amount);
	struct label label = format_count(amount);
	g_strlcat(label.text, amount == 1 ? " tick" : " ticks", sizeof(label.text));
	return label;
}

struct label axis_mark(struct axis axis, uint64_t at, uint64_t step, uint64_t last)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	uint64_t scale = 1;
	size_t unit = 0;
	int decimals = 0;
	struct label label;

	if (axis.unit != AXIS_TIME)
		return format_count(at);
	for (; unit + 1 < G_N_ELEMENTS(units) && last >= scale * 2000; unit++)
		scale *= 1000;
	for (; step < scale; step *= 10)
		decimals++;
	g_snprintf(label.text, sizeof(label.text), "%.*f %s", decimals, (double)at / scale,
	           units[unit]);
	return label;
}

#define POINT(index) g_array_index(map->points, struct tick_point, index)

/* The point takes the place of the last one if that leaves a step of at most a grain. */
static void append(struct tick_map *map, guint *count, struct tick_point point)
{
	if (*count > 1 && point.time - POINT(*count - 2).time <= map->grain.time &&
	    point.tick - POINT(*count - 2).tick <= map->grain.tick)
		--*count;
	POINT((*count)++) = point;
}

void tick_map_add(struct tick_map *map, struct tick_point point)
{
	if (!map->points)
		map->points = g_array_new(FALSE, FALSE, sizeof(point));
	guint count = map->points->len;

	point.tick = count ? MAX(point.tick, POINT(count - 1).tick) : point.tick;
	g_array_set_size(map->points, count + 1);
	append(map, &count, point);
	if (count > POINTS_MAX) {
		/* Every two steps then span a grain of one axis, which halves the points. */
		map->grain = (struct tick_point){ (point.time - POINT(0).time) / (POINTS_MAX / 8),
			                          (point.tick - POINT(0).tick) / (POINTS_MAX / 8) };
		guint before = count;
		count = 0;
		for (guint i = 0; i < before; i++)
			append(map, &count, POINT(i));
	}
	g_array_set_size(map->points, count);
}

void tick_map_deinit(struct tick_map *map)
{
	g_clear_pointer(&map->points, g_array_unref);
}

struct window tick_map_extent(const struct tick_map *map)
{
	if (!map->points)
		return (struct window){ 0, 0 };
	return (struct window){ POINT(0).tick, POINT(map->points->len - 1).tick };
}

uint64_t tick_map_time_before(const struct tick_map *map, uint64_t tick)
{
	uint64_t time = 0;

	for (guint i = 0; map->points && i < map->points->len && POINT(i).tick < tick; i++)
		time = POINT(i).time;
	return time;
}
