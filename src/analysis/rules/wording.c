#include "analysis/rules/wording.h"

char *describe_site(const struct analysis *analysis, uint32_t stack)
{
	uint32_t site = catalog_site(analysis->catalog, stack);
	const struct frame_entry *frame = catalog_frame(analysis->catalog, site);
	g_autofree char *place = catalog_place(analysis->catalog, site);

	if (!site)
		return g_steal_pointer(&place);
	return g_strdup_printf("%s in %s%s%s%s", place, frame->function, *frame->source ? " (" : "",
	                       frame->source, *frame->source ? ")" : "");
}

struct label format_times(uint64_t count)
{
	struct label label = { "once" };

	if (count != 1)
		g_snprintf(label.text, sizeof(label.text), "%s times", format_count(count).text);
	return label;
}

struct label format_times_for(uint64_t count)
{
	struct label label = format_times(count);

	g_strlcat(label.text, count == 1 ? ", for" : ", for up to", sizeof(label.text));
	return label;
}
