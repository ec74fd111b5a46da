#include "trace/gil_line.h"

#include <glib.h>
#include <string.h>

enum {
	PIECE_MAX = 96, /* more than the longest log line */
	PREAMBLE_MAX = 256 << 20,
};

struct piece {
	char text[PIECE_MAX + 1];
	size_t length;
};

/* Only the two ends of a line can belong to the log, so a line of any length fits in here. */
struct text_line {
	struct piece head, tail;
	uint64_t number, length;
};

struct sifter {
	const struct gil_line_reader *reader;
	/* Since the last whole log line: the first that may start a torn one, and the last. */
	struct text_line first, last;
	bool found;
};

static const char verbs[][5] = { [GIL_TAKE] = "take", [GIL_DROP] = "drop", [GIL_BUSY] = "busy" };

static bool skip_spaces(const char **at)
{
	const char *start = *at;
	for (;;) {
		if (**at == ' ' || **at == '\t')
			*at += 1;
		else if (!strncmp(*at, "\u00a0", 2))
			*at += 2;
		else
			return *at != start;
	}
}

static bool skip_word(const char **at, const char *word)
{
	size_t length = 0;
	for (; word[length]; length++)
		if (((*at)[length] | 0x20) != word[length])
			return false;
	*at += length;
	return true;
}

/* Reads "take gil:" and the spaces after it. */
static bool read_verb(const char **at, enum gil_verb *verb)
{
	for (*verb = GIL_TAKE; !skip_word(at, verbs[*verb]);)
		if (++*verb == GIL_TORN)
			return false;
	if (!skip_spaces(at) || !skip_word(at, "gil"))
		return false;
	skip_spaces(at);
	if (**at != ':')
		return false;
	++*at;
	skip_spaces(at);
	return true;
}

/* A thread printed with %lu may not fit a signed number; its bits still identify it. */
static bool read_number(const char **at, int64_t *number)
{
	bool negative = **at == '-';
	const char *digit = *at + negative;
	uint64_t value = 0;

	if (!g_ascii_isdigit(*digit))
		return false;
	for (; g_ascii_isdigit(*digit); digit++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *digit - '0', &value))
			return false;
	*number = negative ? -value : value;
	*at = digit;
	return skip_spaces(at) || !**at;
}

static bool parse(const char *at, struct gil_line *line)
{
	if (!read_verb(&at, &line->verb) || !read_number(&at, &line->thread) ||
	    !read_number(&at, &line->tick))
		return false;
	line->interval = 0;
	if (line->verb == GIL_BUSY && *at && !read_number(&at, &line->interval))
		return false;
	return !*at && line->tick >= INT32_MIN && line->tick < INT64_C(1) << 62 &&
	       line->interval >= 0 && line->interval <= UINT32_MAX;
}

static bool parse_end(const struct text_line *text, struct gil_line *line)
{
	for (const char *at = text->tail.text; *at; at++)
		if (parse(at, line))
			return true;
	return false;
}

static bool parse_gap(const struct text_line *text, struct gil_line *line)
{
	if (!g_str_has_prefix(text->head.text, GIL_GAP_LINE))
		return false;
	uint64_t lost = g_ascii_strtoull(text->head.text + strlen(GIL_GAP_LINE), NULL, 10);
	line->verb = GIL_TORN;
	line->lost = CLAMP(lost, 1, UINT32_MAX);
	return true;
}

static bool starts_with_verb(const struct text_line *text)
{
	const char *at = text->head.text;
	enum gil_verb verb;
	return read_verb(&at, &verb) && (g_ascii_isdigit(*at) || *at == '-');
}

/* How much of the text could be the start of a log line. */
static size_t head_length(const struct piece *head)
{
	for (size_t verb = 0; verb < G_N_ELEMENTS(verbs); verb++) {
		char start[16];
		size_t length = 0;

		if (head->text[0] != verbs[verb][0])
			continue;
		g_snprintf(start, sizeof(start), "%s gil:", verbs[verb]);
		while (start[length] && start[length] == head->text[length])
			length++;
		return start[length] ? length
		                     : length + strspn(head->text + length, " -0123456789");
	}
	return 0;
}

static bool join(const struct sifter *sifter, const char *tail, struct gil_line *line)
{
	const struct piece *head = &sifter->first.head;

	line->spliced = *tail;
	for (size_t length = head_length(head); length; length--) {
		char text[2 * PIECE_MAX + 1];
		g_strlcpy(mempcpy(text, head->text, length), tail, PIECE_MAX + 1);
		if (parse(text, line) && (line->verb != GIL_BUSY || line->interval) &&
		    sifter->reader->is_plausible(sifter->reader->context, line))
			return true;
		/* With nothing to add, a shorter start would only cut a number. */
		if (!*tail)
			break;
	}
	return false;
}

/* The rest of a torn line is the last thing before the next whole one. */
static bool mend(const struct sifter *sifter, struct gil_line *line)
{
	const struct piece *tail = &sifter->last.tail;
	size_t skip = 0;

	if (sifter->first.number == sifter->last.number) {
		skip = tail->length;
		while (skip && strchr(" -0123456789", tail->text[skip - 1]))
			skip--;
		/* Numbers that run to the end of the line were cut short, not interrupted. */
		if (head_length(&sifter->first.head) == sifter->first.length)
			return false;
	}
	return (tail->text[skip] && join(sifter, tail->text + skip, line)) ||
	       join(sifter, "", line);
}

static bool settle(struct sifter *sifter)
{
	struct gil_line line = { .number = sifter->first.number, .lost = 1 };

	if (!line.number)
		return true;
	bool mended = mend(sifter, &line);
	sifter->first.number = 0;
	if (!mended)
		line.verb = GIL_TORN;
	else
		sifter->found = true;
	return (!mended && !starts_with_verb(&sifter->first)) ||
	       sifter->reader->accept(sifter->reader->context, &line);
}

static bool sift(struct sifter *sifter, const struct text_line *text)
{
	struct gil_line line = { .number = text->number };

	if (parse_end(text, &line) || parse_gap(text, &line)) {
		sifter->found = true;
		return settle(sifter) && sifter->reader->accept(sifter->reader->context, &line);
	}
	if (starts_with_verb(text) && !settle(sifter))
		return false;
	if (!sifter->first.number && head_length(&text->head))
		sifter->first = *text;
	if (text->length)
		sifter->last = *text;
	return true;
}

static void append(struct text_line *line, const char *bytes, size_t size)
{
	struct piece *head = &line->head, *tail = &line->tail;
	size_t added = MIN(size, PIECE_MAX - head->length);

	memcpy(head->text + head->length, bytes, added);
	head->length += added;
	head->text[head->length] = 0;

	added = MIN(size, PIECE_MAX);
	size_t kept = MIN(tail->length, PIECE_MAX - added);
	memmove(tail->text, tail->text + tail->length - kept, kept);
	memcpy(tail->text + kept, bytes + size - added, added);
	tail->length = kept + added;
	tail->text[tail->length] = 0;
	line->length += size;
}

void gil_lines_read(FILE *log, const struct gil_line_reader *reader)
{
	struct sifter sifter = { .reader = reader };
	struct text_line line = { .number = 1 };
	char block[16384];
	uint64_t bytes = 0;
	bool after_return = false;

	for (size_t size; (size = fread(block, 1, sizeof(block) - 1, log));) {
		block[size] = 0;
		for (const char *at = block; at < block + size;) {
			size_t length = strcspn(at, "\r\n");
			append(&line, at, length);
			at += length + 1;
			after_return &= !length;
			if (!at[-1])
				continue;
			if (!after_return || at[-1] == '\r') {
				if (!sift(&sifter, &line))
					return;
				line.number++;
				line.length = line.head.length = line.tail.length = 0;
			}
			after_return = at[-1] == '\r';
		}
		if ((bytes += size) > PREAMBLE_MAX && !sifter.found)
			return;
	}
	if (!line.length || sift(&sifter, &line))
		settle(&sifter);
}
