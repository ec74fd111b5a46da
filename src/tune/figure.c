#include "tune/figure.h"

#include <jansson.h>
#include <math.h>
#include <sys/wait.h>

#include "base/units.h"

static bool number_in(const json_t *field, double *value)
{
	if (!json_is_string(field)) {
		*value = json_number_value(field);
		return json_is_number(field);
	}
	char *end;
	*value = g_ascii_strtod(json_string_value(field), &end);
	return end != json_string_value(field) && !end[strspn(end, " ")] && isfinite(*value);
}

/* Returns why there is no figure, or NULL. */
static char *read_figure(const char *line, const char *key, double *value)
{
	if (!line)
		return g_strdup_printf(
			"printed no line of JSON\n"
			"Have it print one such as {\"%s\": 1.5} to standard output.",
			key);
	json_error_t error;
	json_auto_t *object =
		json_loads(line, JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK, &error);
	if (!object)
		return g_strdup_printf("printed a last line of JSON that is not valid: %s\n"
		                       "Print one whole object a line, without NaN or Infinity.",
		                       error.text);
	if (number_in(json_object_get(object, key), value))
		return NULL;

	g_autoptr(GString) names = g_string_new(NULL);
	for (void *each = json_object_iter(object); each && names->len < 500;
	     each = json_object_iter_next(object, each))
		if (number_in(json_object_iter_value(each), value))
			g_string_append_printf(names, " %s", json_object_iter_key(each));
	return g_strdup_printf("printed no number called '%s' in its last line of JSON\n"
	                       "The numbers there are:%s",
	                       key, names->len ? names->str : " none");
}

static char *explain_exit(const struct run_result *result)
{
	int status = result->wait_status;
	g_autofree char *cause =
		WIFSIGNALED(status)
			? g_strdup_printf("was killed: %s", g_strsignal(WTERMSIG(status)))
			: g_strdup_printf("exited with status %d", WEXITSTATUS(status));
	if (!*result->last_words)
		return g_strconcat(cause, "\nOnly runs that exit with status 0 count.", NULL);
	return g_strconcat(cause, "\nIts standard error ended with:\n", result->last_words, NULL);
}

struct run figure_judge(const struct run_result *result, const struct measure *measure)
{
	uint64_t ns = measure->cpu_time ? result->cpu_ns : result->ns;
	struct run run = { .ns = result->ns, .value = (double)ns / NS_PER_S };

	if (result->interrupted)
		run.end = RUN_INTERRUPTED;
	else if (result->timed_out)
		run.end = RUN_TIMED_OUT;
	else if (result->wait_status)
		run.failure = explain_exit(result);
	else if (measure->key)
		run.failure = read_figure(result->json_line, measure->key, &run.value);
	if (run.failure)
		run.end = RUN_FAILED;
	return run;
}
