#include "tune/settings.h"

#include "base/error.h"

/* erl reads this after its command line, so that it prevails. */
#define ERL_VARIABLE "ERL_FLAGS"

enum setting_kind {
	SETTING_OPTIONS, /* of treadle run */
	SETTING_VARIABLE,
	SETTING_ERL_FLAGS,
	SETTING_PARAMETER,
};

struct setting {
	enum setting_kind kind;
	char *name; /* settings of one kind and name are alternatives */
	char *value;
};

struct settings {
	char **command;
	GArray *all;      /* struct setting */
	GArray *defaults; /* struct setting: the first value of each parameter */
};

static void clear_setting(void *data)
{
	struct setting *setting = data;

	g_free(setting->name);
	g_free(setting->value);
}

static GArray *setting_array_new(void)
{
	GArray *array = g_array_new(FALSE, FALSE, sizeof(struct setting));

	g_array_set_clear_func(array, clear_setting);
	return array;
}

struct settings *settings_create(char **command)
{
	struct settings *settings = g_new(struct settings, 1);

	*settings = (struct settings){ command, setting_array_new(), setting_array_new() };
	return settings;
}

void settings_destroy(struct settings *settings)
{
	g_array_unref(settings->all);
	g_array_unref(settings->defaults);
	g_free(settings);
}

int settings_count(const struct settings *settings)
{
	return settings->all->len;
}

/* A NULL value matches any. */
static bool has(const GArray *array, enum setting_kind kind, const char *name, const char *value)
{
	for (guint i = 0; i < array->len; i++) {
		const struct setting *each = &g_array_index(array, struct setting, i);
		if (each->kind == kind && g_str_equal(each->name, name) &&
		    (!value || g_str_equal(each->value, value)))
			return true;
	}
	return false;
}

static void add_to(GArray *array, enum setting_kind kind, const char *name, const char *value)
{
	if (!has(array, kind, name, value))
		g_array_append_val(array,
		                   ((struct setting){ kind, g_strdup(name), g_strdup(value) }));
}

static void add_variable(struct settings *settings, const char *name, const char *value)
{
	if (g_strcmp0(g_getenv(name), value))
		add_to(settings->all, SETTING_VARIABLE, name, value);
}

static bool check_count(const struct settings *settings, guint64 more, GError **error)
{
	return settings->all->len + more <= SETTINGS_GIVEN_MAX ||
	       error_set_code(error, ERROR_USAGE,
	                      "that makes more than %d settings to try\nList fewer values.",
	                      SETTINGS_GIVEN_MAX);
}

bool settings_add_variable(struct settings *settings, const char *text, GError **error)
{
	g_auto(GStrv) halves = g_strsplit(text, "=", 2);

	if (g_strv_length(halves) < 2 || !*halves[0])
		return error_set_code(error, ERROR_USAGE, "--try-env takes NAME=VALUE, not '%s'",
		                      text);
	if (!check_count(settings, 1, error))
		return false;
	add_variable(settings, halves[0], halves[1]);
	return true;
}

/* A range of too many values is cut short just past the limit. */
static GStrv parse_values(const char *text)
{
	g_auto(GStrv) ends = g_strsplit(text, "..", -1);
	gint64 first, last;

	if (g_strv_length(ends) != 2 ||
	    !g_ascii_string_to_signed(ends[0], 10, INT_MIN, INT_MAX, &first, NULL) ||
	    !g_ascii_string_to_signed(ends[1], 10, INT_MIN, INT_MAX, &last, NULL))
		return g_strsplit(text, ",", -1);

	int count = MIN(ABS(last - first), SETTINGS_GIVEN_MAX + 1) + 1;
	g_autoptr(GStrvBuilder) values = g_strv_builder_new();
	for (int i = 0; i < count; i++) {
		g_autofree char *value =
			g_strdup_printf("%" G_GINT64_FORMAT, first <= last ? first + i : first - i);
		g_strv_builder_add(values, value);
	}
	return g_strv_builder_end(values);
}

bool settings_add_parameter(struct settings *settings, const char *text, GError **error)
{
	g_auto(GStrv) halves = g_strsplit(text, "=", 2);
	g_auto(GStrv) values = g_strv_length(halves) == 2 ? parse_values(halves[1]) : NULL;

	if (!values || !*halves[0] || g_strv_length(values) < 2)
		return error_set_code(error, ERROR_USAGE,
		                      "--parameter takes a name and two or more values, not '%s'\n"
		                      "Write workers=1,2,4 or workers=1..8.",
		                      text);
	const char *name = halves[0];
	g_autofree char *mark = g_strdup_printf("{%s}", name);
	g_autofree char *words = g_strjoinv("\n", settings->command);
	if (!strstr(words, mark))
		return error_set_code(error, ERROR_USAGE,
		                      "the command has no %s\nWrite that where the value is to go.",
		                      mark);
	if (has(settings->defaults, SETTING_PARAMETER, name, NULL))
		return error_set_code(error, ERROR_USAGE,
		                      "--parameter %s is given twice\nList all its values at once.",
		                      name);
	if (!check_count(settings, g_strv_length(values) - 1, error))
		return false;

	add_to(settings->defaults, SETTING_PARAMETER, name, values[0]);
	for (char **value = values; *value; value++)
		if (!g_str_equal(*value, values[0]))
			add_to(settings->all, SETTING_PARAMETER, name, *value);
	return true;
}

/* One thread, half the CPUs, and all of them where the pool is of another size now. */
static GArray *thread_counts(int cpus, int present)
{
	const int choices[] = { 1, cpus / 2, cpus };
	GArray *counts = g_array_new(FALSE, FALSE, sizeof(int));

	for (size_t i = 0; i < G_N_ELEMENTS(choices); i++)
		if (choices[i] && choices[i] != present)
			g_array_append_val(counts, choices[i]);
	return counts;
}

static void add_pool_sizes(struct settings *settings, const char *variable, int cpus)
{
	/* Each of these libraries falls back on OpenMP's variable, and then on the CPUs. */
	const char *present = g_getenv(variable) ?: g_getenv("OMP_NUM_THREADS");
	g_autoptr(GArray) counts =
		thread_counts(cpus, present ? (int)g_ascii_strtoll(present, NULL, 10) : cpus);

	for (guint i = 0; i < counts->len; i++) {
		g_autofree char *count = g_strdup_printf("%d", g_array_index(counts, int, i));
		add_variable(settings, variable, count);
	}
}

/* One bind type for each order that differs on this machine. */
static void add_bind_types(struct settings *settings, const struct machine *machine, bool for_erl)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
	                                                   (GDestroyNotify)g_bytes_unref, NULL);

	/* From db down, and then cs, which erl lacks. */
	for (int step = TREADLE_DEFAULT_BIND; step >= for_erl; step--) {
		enum treadle_bind_type type = step ?: TREADLE_CACHE_SPREAD;
		g_autoptr(GArray) order = machine_order(machine, type, machine->allowed);
		g_autofree char *words = g_strconcat(for_erl ? "+sbt " : "--bind ",
		                                     treadle_bind_type_name(type), NULL);
		if (g_hash_table_add(seen, g_bytes_new(order->data, order->len * sizeof(int))))
			add_to(settings->all, for_erl ? SETTING_ERL_FLAGS : SETTING_OPTIONS, "bind",
			       words);
	}
}

static void add_for_erl(struct settings *settings, const struct traits *traits, int cpus)
{
	g_autoptr(GArray) counts = thread_counts(cpus, traits->schedulers ?: cpus);

	add_to(settings->all, SETTING_ERL_FLAGS, "wait", "+sbwt none +sbwtdcpu none +sbwtdio none");
	add_to(settings->all, SETTING_ERL_FLAGS, "wait", "+sbwt long");
	for (guint i = 0; i < counts->len; i++) {
		int count = g_array_index(counts, int, i);
		g_autofree char *flags = g_strdup_printf("+S %d:%d", count, count);
		add_to(settings->all, SETTING_ERL_FLAGS, "schedulers", flags);
	}
}

void settings_add_suited(struct settings *settings, const struct traits *traits,
                         const struct machine *machine)
{
	static const char *const gil_options[] = { "--gil fair", "--switch-interval 10us",
		                                   "--switch-interval 500us",
		                                   "--switch-interval 50ms" };
	int cpus = machine ? hwloc_bitmap_weight(machine->allowed) : (int)g_get_num_processors();

	for (size_t i = 0; traits_have_gil(traits) && i < G_N_ELEMENTS(gil_options); i++)
		add_to(settings->all, SETTING_OPTIONS, "gil", gil_options[i]);
	if (traits->openblas) {
		add_pool_sizes(settings, "OPENBLAS_NUM_THREADS", cpus);
		/* Idle threads spin for two to the power of this many cycles, and 4 is the least.
		 */
		add_variable(settings, "OPENBLAS_THREAD_TIMEOUT", "4");
	}
	if (traits->mkl)
		add_pool_sizes(settings, "MKL_NUM_THREADS", cpus);
	if (traits->openmp) {
		add_pool_sizes(settings, "OMP_NUM_THREADS", cpus);
		add_variable(settings, "OMP_WAIT_POLICY", "passive");
		add_variable(settings, "OMP_WAIT_POLICY", "active");
	}
	if (traits->beam)
		add_for_erl(settings, traits, cpus);
	if (!machine || cpus < 2)
		return;
	if (!traits->beam)
		add_to(settings->all, SETTING_OPTIONS, "bind", "--bind db --per process --main");
	add_bind_types(settings, machine, traits->beam);
}

static void add_env_option(GStrvBuilder *options, const char *name, const char *value)
{
	g_autofree char *assignment = g_strconcat(name, "=", value, NULL);

	g_strv_builder_add(options, "--env");
	g_strv_builder_add(options, assignment);
}

static GStrv make_options(const GPtrArray *chosen)
{
	g_autoptr(GStrvBuilder) options = g_strv_builder_new();
	g_autoptr(GString) erl_flags = g_string_new(NULL);
	const char *erl_base = g_getenv(ERL_VARIABLE);

	for (guint i = 0; i < chosen->len; i++) {
		const struct setting *setting = chosen->pdata[i];
		if (setting->kind == SETTING_ERL_FLAGS)
			g_string_append_printf(erl_flags, " %s", setting->value);
	}
	for (guint i = 0; i < chosen->len; i++) {
		const struct setting *setting = chosen->pdata[i];
		g_auto(GStrv) words = g_strsplit(setting->value, " ", -1);
		if (setting->kind == SETTING_OPTIONS)
			g_strv_builder_addv(options, (const char **)words);
		else if (setting->kind != SETTING_VARIABLE)
			continue;
		else if (erl_flags->len && g_str_equal(setting->name, ERL_VARIABLE))
			erl_base = setting->value;
		else
			add_env_option(options, setting->name, setting->value);
	}
	if (erl_flags->len)
		add_env_option(options, ERL_VARIABLE,
		               g_strchug(g_string_prepend(erl_flags, erl_base ?: "")->str));
	return g_strv_builder_end(options);
}

static const char *value_of(const struct setting *parameter, const GPtrArray *chosen)
{
	for (guint i = 0; i < chosen->len; i++) {
		const struct setting *setting = chosen->pdata[i];
		if (setting->kind == SETTING_PARAMETER &&
		    g_str_equal(setting->name, parameter->name))
			return setting->value;
	}
	return parameter->value;
}

static void fill_in_parameters(struct candidate *candidate, const struct settings *settings,
                               const GPtrArray *chosen)
{
	candidate->command = g_strdupv(settings->command);
	candidate->parameters = g_new0(char *, settings->defaults->len + 1);
	for (guint i = 0; i < settings->defaults->len; i++) {
		const struct setting *parameter =
			&g_array_index(settings->defaults, struct setting, i);
		const char *value = value_of(parameter, chosen);
		g_autofree char *mark = g_strdup_printf("{%s}", parameter->name);

		candidate->parameters[i] = g_strconcat(parameter->name, "=", value, NULL);
		for (char **word = candidate->command; *word; word++) {
			GString *filled = g_string_new(*word);
			g_string_replace(filled, mark, value, 0);
			g_free(*word);
			*word = g_string_free(filled, FALSE);
		}
	}
}

struct candidate settings_candidate(const struct settings *settings, const int *indexes, int count)
{
	g_autoptr(GPtrArray) chosen = g_ptr_array_new();

	for (int i = 0; i < count; i++)
		g_ptr_array_add(chosen, &g_array_index(settings->all, struct setting, indexes[i]));
	struct candidate candidate = { .options = make_options(chosen) };
	fill_in_parameters(&candidate, settings, chosen);
	if (count == 1) {
		const struct setting *setting = chosen->pdata[0];
		g_autofree char *group = g_strdup_printf("%d %s", setting->kind, setting->name);
		candidate.group = g_quark_from_string(group);
	}
	return candidate;
}
