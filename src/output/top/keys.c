#include "output/top/screen.h"

#include <curses.h>
#include <fcntl.h>
#include <poll.h>
#include <term.h>

#include "output/top/paint.h"

enum {
	KEY_ESCAPE = 27,
	KEY_CONTROL_L = 12,
	FILTER_MAX = 200,
};

bool screen_init(struct screen *screen, int in, int out, bool colour,
                 const struct selection *selection)
{
	*screen = (struct screen){
		.view = { .selection = *selection, .typed = g_string_new(selection->filter) },
		.in = fdopen(fcntl(in, F_DUPFD_CLOEXEC, 3), "r"),
		.out = fdopen(fcntl(out, F_DUPFD_CLOEXEC, 3), "w"),
	};
	screen->view.selection.filter = screen->view.typed->str;
	if (screen->in && screen->out)
		screen->terminal = newterm(NULL, screen->out, screen->in);
	if (!screen->terminal || !tigetstr("cup")) {
		screen_deinit(screen);
		return false;
	}
	if (colour)
		paint_use_colour();
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	nodelay(stdscr, TRUE);
	/* Nothing is recorded while ncurses waits for the rest of an escape sequence. */
	set_escdelay(25);
	return true;
}

void screen_deinit(struct screen *screen)
{
	if (screen->terminal) {
		endwin();
		delscreen(screen->terminal);
	}
	g_clear_pointer(&screen->in, fclose);
	g_clear_pointer(&screen->out, fclose);
	g_string_free(screen->view.typed, TRUE);
	g_free(screen->view.message);
	*screen = (struct screen){ 0 };
}

static void edit_filter(struct view *view, int key)
{
	GString *typed = view->typed;

	if (key == KEY_ESCAPE) {
		g_string_truncate(typed, 0);
	} else if (key == KEY_BACKSPACE || key == 127 || key == '\b') {
		const char *last = g_utf8_find_prev_char(typed->str, typed->str + typed->len);
		g_string_truncate(typed, last ? last - typed->str : 0);
	} else if (key >= ' ' && key <= UCHAR_MAX && typed->len < FILTER_MAX) {
		g_string_append_c(typed, key);
	}
	view->typing &= key != KEY_ESCAPE && key != '\n' && key != KEY_ENTER;
	view->selection.filter = typed->str;
	view->first_row = 0;
}

static void move_choice(struct view *view, const struct top_snapshot *snapshot, int steps)
{
	g_autoptr(GPtrArray) rows = table_rows(snapshot, &view->selection);
	int index = -1;

	for (int i = 0; i < (int)rows->len; i++)
		if (((const struct top_row *)rows->pdata[i])->thread == view->chosen)
			index = i;
	index = MIN(index + steps, (int)rows->len - 1);
	view->chosen = index < 0 ? 0 : ((const struct top_row *)rows->pdata[index])->thread;
	if (index < 0)
		view->first_row = 0;
}

static void toggle_page(struct view *view, enum page page)
{
	view->page = view->page == page ? PAGE_THREADS : page;
}

static enum action obey(struct view *view, const struct top_snapshot *snapshot, int key)
{
	switch (key) {
	case 'q':
		return ACTION_QUIT;
	case 's':
		return ACTION_SAVE;
	case 'p':
	case ' ':
		view->paused = !view->paused;
		return ACTION_PAUSE;
	case '/':
		view->typing = true;
		view->page = PAGE_THREADS;
		break;
	case 'f':
		toggle_page(view, PAGE_FINDINGS);
		break;
	case 'o':
		toggle_page(view, PAGE_OUTPUT);
		break;
	case '?':
	case KEY_F(1):
		toggle_page(view, PAGE_HELP);
		break;
	case KEY_ESCAPE:
		if (view->page == PAGE_THREADS) {
			view->chosen = 0;
			edit_filter(view, key);
		}
		view->page = PAGE_THREADS;
		break;
	case KEY_DOWN:
	case KEY_UP:
		move_choice(view, snapshot, key == KEY_DOWN ? 1 : -1);
		break;
	case KEY_NPAGE:
	case KEY_PPAGE:
		move_choice(view, snapshot, key == KEY_NPAGE ? view->page_rows : -view->page_rows);
		break;
	case KEY_CONTROL_L:
		clearok(curscr, TRUE);
		break;
	default:
		for (int column = 0; column < COLUMN_COUNT; column++)
			if (key == table_columns[column].key)
				view->selection.sort = column;
	}
	return ACTION_DRAW;
}

enum action screen_key(struct screen *screen, const struct top_snapshot *snapshot)
{
	struct view *view = &screen->view;
	int key = getch();

	if (key == ERR) {
		/* A terminal that has hung up is always readable, and never gives a key. */
		struct pollfd input = { fileno(screen->in), 0, 0 };
		return poll(&input, 1, 0) == 1 ? ACTION_QUIT : ACTION_NONE;
	}
	if (key == KEY_RESIZE)
		return ACTION_DRAW;
	g_clear_pointer(&view->message, g_free);
	if (view->typing) {
		edit_filter(view, key);
		return ACTION_DRAW;
	}
	return obey(view, snapshot, key <= UCHAR_MAX ? g_ascii_tolower(key) : key);
}
