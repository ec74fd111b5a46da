#include "preload/gil/fair.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "preload/common/libc.h"

/* From linux/futex.h, which musl's compiler wrapper does not see. */
#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129

#define NS_PER_S 1000000000
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)

/* These scale with the interval, so a program that sets a huge one is still left uninterrupted. */
#define BUSY_LOAD(interval) ((interval) / 4)
#define LEAST_PATIENCE(interval) ((interval) / 32)
#define LONG_ABSENCE(interval) ((interval)*4)
#define OVERDUE(interval) ((interval)*2)
#define CREDIT(interval) (interval)
#define LEAST_CREDIT(interval) ((interval) / 10)
/* Among prompt threads, one waits this many times its own load before it interrupts. */
#define PATIENCE_PER_LOAD 16

/* These follow the cost of sleeping and being woken. */
/* To spin for a holder that was asked to drop. */
#define ANSWER_NS 20000
/* To leave the GIL free for a prompt thread that may come straight back. */
#define LINGER_NS 20000
/* To spin through one of that thread's holds. */
#define WATCH_NS 50000
/* To wait for a woken thread that has not run yet. */
#define SLOW_NS 50000
#define LOCK_TRIES 100

#define STAND_INS 8 /* waiters woken behind a slow one, at most */
#define WAYS 4      /* slots that a thread's account may be in */

enum {
	AWAKE,
	ASLEEP,
	WOKEN
};

static int64_t clock_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static int64_t interval_ns(const struct fair_gil *gil)
{
	/* Twelve days is as good as for ever, and leaves room for the sums. */
	unsigned long us = PEEK(*gil->interval_us);
	return (int64_t)MIN(MAX(us, 1), UINT64_C(1) << 40) * 1000;
}

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* The thread's slot, or else the stalest one that it may use. */
static struct fair_account *account_slot(struct fair *fair, int tid)
{
	struct fair_account *set = &fair->accounts[(unsigned)tid % (FAIR_ACCOUNTS / WAYS) * WAYS];
	struct fair_account *stalest = set;
	for (struct fair_account *slot = set; slot < set + WAYS; slot++) {
		if (slot->tid == tid)
			return slot;
		if (slot->dropped_at < stalest->dropped_at)
			stalest = slot;
	}
	return stalest;
}

static struct fair_account account_of(struct fair *fair, int tid)
{
	const struct fair_account *slot = account_slot(fair, tid);
	return slot->tid == tid ? *slot : (struct fair_account){ .tid = tid };
}

/* The account of a thread that wants the GIL back. */
static struct fair_account account_on_return(struct fair *fair, int tid, int64_t now,
                                             int64_t interval)
{
	struct fair_account account = account_of(fair, tid);
	account.returned = now - account.dropped_at < BUSY_LOAD(interval);
	if (now - account.dropped_at > LONG_ABSENCE(interval))
		account.load /= 4;
	return account;
}

/* Links the waiter in after its `previous`. */
static void queue_insert(struct fair_waiter *waiter)
{
	struct fair_queue *queue = waiter->queue;
	struct fair_waiter **link = waiter->previous ? &waiter->previous->next : &queue->first;
	waiter->next = *link;
	*link = waiter;
	*(waiter->next ? &waiter->next->previous : &queue->last) = waiter;
}

static void queue_remove(struct fair_waiter *waiter)
{
	struct fair_queue *queue = waiter->queue;
	*(waiter->previous ? &waiter->previous->next : &queue->first) = waiter->next;
	*(waiter->next ? &waiter->next->previous : &queue->last) = waiter->previous;
}

/*
 * Brings the credit up to date. Prompt threads pay for all the time that they keep a busy one
 * waiting, gaps included, and three units of other time earn two back.
 */
static void settle(struct fair *fair, int64_t now, int64_t interval)
{
	int64_t passed = now - fair->settled_at;
	fair->settled_at = now;
	if (now >= fair->busy_queue.since + interval)
		fair->resuming = 0;
	if (!fair->busy_queue.first || (fair->busy && fair->held))
		passed = -passed * 2 / 3;
	fair->spent = MIN(MAX(fair->spent + passed, 0), 2 * CREDIT(interval));

	if (fair->spent >= CREDIT(interval))
		fair->repaying = true;
	else if (fair->spent <= CREDIT(interval) - LEAST_CREDIT(interval))
		fair->repaying = false;
}

/* When the first of a queue should have the GIL rather than a thread of the other kind. */
static int64_t due_at(const struct fair *fair, const struct fair_queue *queue, int64_t interval)
{
	int64_t left = CREDIT(interval) - fair->spent;
	if (queue == &fair->busy_queue)
		return MIN(queue->since + OVERDUE(interval),
		           fair->settled_at + (fair->repaying ? 0 : left));
	if (!fair->repaying)
		return queue->since;
	return MIN(queue->since + interval,
	           fair->settled_at + (LEAST_CREDIT(interval) - left) * 3 / 2);
}

/* Threads that are alike gain nothing by interrupting each other. */
static int64_t patience(const struct fair_account *account, int64_t interval)
{
	return MIN(MAX(account->load * PATIENCE_PER_LOAD, LEAST_PATIENCE(interval)), interval);
}

/* When the first of a queue asks the holder to drop. */
static int64_t ask_at(const struct fair *fair, const struct fair_waiter *waiter, int64_t interval)
{
	int64_t due = due_at(fair, waiter->queue, interval), since = waiter->queue->since;
	if (waiter->queue == &fair->busy_queue)
		return fair->busy ? since + interval : due;
	if (fair->busy)
		return due;
	return MAX(due, since + patience(&waiter->account, interval) - fair->holder.load);
}

/* The waiter that should have the GIL next, if there is any. */
static struct fair_waiter *heir(const struct fair *fair, int64_t interval)
{
	const struct fair_queue *prompt = &fair->prompt_queue, *busy = &fair->busy_queue;
	if (fair->resuming || !busy->first)
		return prompt->first;
	if (!prompt->first)
		return busy->first;
	const struct fair_queue *older = prompt->since < busy->since ? prompt : busy;
	if (fair->settled_at >= older->since + OVERDUE(interval))
		return older->first;
	return due_at(fair, prompt, interval) <= due_at(fair, busy, interval) ? prompt->first
	                                                                      : busy->first;
}

/* The waiter cannot leave meanwhile: it needs the mutex for that. */
static void wake(struct fair_waiter *waiter)
{
	if (!waiter || PEEK(waiter->state) == WOKEN ||
	    __atomic_exchange_n(&waiter->state, WOKEN, __ATOMIC_RELAXED) != ASLEEP)
		return;
	KEEP_ERRNO;
	syscall(SYS_futex, &waiter->state, FUTEX_WAKE_PRIVATE, 1);
}

/* After a spin the mutex is about to be free, and sleeping on it would undo the gain. */
static void lock_after_spin(pthread_mutex_t *mutex)
{
	for (int i = 0; i < LOCK_TRIES; i++) {
		if (pthread_mutex_trylock(mutex) == 0)
			return;
		relax();
	}
	pthread_mutex_lock(mutex);
}

/* Lets go of the mutex until a wake-up or `until`, and stays on the CPU until `spin_until`. */
static void doze(const struct fair *fair, struct fair_waiter *self, pthread_mutex_t *mutex,
                 int64_t now, int64_t spin_until, int64_t until)
{
	int busy_cpu = fair->cpu.cpu;

	self->state = AWAKE;
	self->woken_at = 0;
	self->stands_in = false;
	pthread_mutex_unlock(mutex);
	for (; now < MIN(spin_until, until); now = clock_ns()) {
		if (PEEK(self->state) == WOKEN) {
			lock_after_spin(mutex);
			return;
		}
		relax();
	}
	if (self->queue == &fair->busy_queue)
		__atomic_store_n(&self->strayed,
		                 !fair_cpu_before_sleep(busy_cpu, self->account.tid),
		                 __ATOMIC_RELEASE);
	int expected = AWAKE;
	if (now < until && __atomic_compare_exchange_n(&self->state, &expected, ASLEEP, false,
	                                               __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
		struct timespec span = { (until - now) / NS_PER_S, (until - now) % NS_PER_S };
		syscall(SYS_futex, &self->state, FUTEX_WAIT_PRIVATE, ASLEEP, &span);
	}
	pthread_mutex_lock(mutex);
}

/* When a busy waiter stops expecting the prompt threads to carry on. Safe without the mutex. */
static int64_t lull_at(const struct fair *fair, const struct fair_gil *gil)
{
	return PEEK(*gil->locked) ? PEEK(fair->taken_at) + WATCH_NS
	                          : PEEK(fair->dropped_at) + LINGER_NS;
}

/*
 * Most system calls return sooner than the GIL can change hands twice, so the next busy thread
 * stands by through a run of them. It spins on a CPU that it would otherwise be computing on.
 */
static void linger(const struct fair *fair, const struct fair_gil *gil, struct fair_waiter *self,
                   int64_t until)
{
	self->state = WOKEN;
	pthread_mutex_unlock(gil->mutex);
	/* Looking rarely leaves the GIL's cache lines with the threads that use it. */
	for (int64_t now = clock_ns(), look = now; now < until; now = clock_ns()) {
		if (now >= look) {
			look = MIN(lull_at(fair, gil), now + LINGER_NS);
			if (look <= now)
				break;
		}
		relax();
	}
	lock_after_spin(gil->mutex);
}

/* Spinning on the holder's own CPU would only hold it up. */
static bool runs_elsewhere(const struct fair_account *account)
{
	return account->cpu && account->cpu != fair_this_cpu();
}

static void start_hold(struct fair *fair, struct fair_account account, int64_t now,
                       int64_t interval)
{
	fair->holder = account;
	fair->busy = account.load >= BUSY_LOAD(interval);
	fair->held = true;
	fair->asked = false;
	__atomic_store_n(&fair->taken_at, now, __ATOMIC_RELAXED);
}

/* Finds a newcomer's place. */
static struct fair_waiter arrive(struct fair *fair, int tid, int64_t now, int64_t interval)
{
	if (!fair->contended) {
		fair->contended = true;
		start_hold(fair, account_of(fair, fair->holder.tid), now, interval);
	}
	struct fair_waiter self = { .account = account_on_return(fair, tid, now, interval),
		                    .resumes = fair->resuming == tid };
	if (self.resumes) {
		fair->resuming = 0;
		self.queue = &fair->busy_queue;
	} else if (self.account.load >= BUSY_LOAD(interval)) {
		self.queue = &fair->busy_queue;
		/* The cap spares a thread a long wait after a long native call. */
		self.sort_key =
			MIN(MAX(self.account.served, fair->served), fair->served + 2 * interval);
		self.account.served = self.sort_key;
	} else {
		self.queue = &fair->prompt_queue;
		self.sort_key = now + patience(&self.account, interval);
	}

	self.previous = self.queue->last;
	if (!self.previous)
		self.queue->since = now;
	while (self.previous && (self.resumes || self.previous->sort_key > self.sort_key))
		self.previous = self.previous->previous;
	return self;
}

/* Waits in the queue until CPython should look at the GIL again; true if it should ask for it. */
static bool await_turn(struct fair *fair, const struct fair_gil *gil, struct fair_waiter *self,
                       int64_t began)
{
	for (int64_t now = began;; now = clock_ns()) {
		int64_t interval = interval_ns(gil), deadline = began + interval;
		settle(fair, now, interval);
		bool first = self == self->queue->first, next = self == heir(fair, interval);
		int64_t until = deadline, spin_until = 0;

		if (next && self->queue == &fair->busy_queue && !fair->busy && !fair->asked &&
		    now < lull_at(fair, gil) && now < due_at(fair, self->queue, interval) &&
		    runs_elsewhere(&fair->holder)) {
			linger(fair, gil, self, due_at(fair, self->queue, interval));
			continue;
		}
		if (!PEEK(*gil->locked)) {
			/* An heir that gets no CPU must not keep the GIL idle for ever. */
			until = fair->dropped_at + interval;
			if (first && fair->resuming)
				until = MIN(until, fair->busy_queue.since + interval);
			if (next || (self->stands_in && !fair->asked) || now >= until)
				return false;
			wake(heir(fair, interval));
		} else if (now >= deadline) {
			return true;
		} else if (fair->asked) {
			if (next && runs_elsewhere(&fair->holder))
				spin_until = began + ANSWER_NS;
		} else if (first) {
			until = MIN(until, ask_at(fair, self, interval));
			if (now >= until)
				return true;
		}
		doze(fair, self, gil->mutex, now, spin_until, until);
	}
}

int fair_wait(struct fair *fair, const struct fair_gil *gil, int tid)
{
	KEEP_ERRNO;
	unsigned long switches = *gil->switch_number;
	int64_t now = clock_ns(), interval = interval_ns(gil);
	struct fair_waiter self = fair->away;
	if (self.account.tid != tid) {
		settle(fair, now, interval);
		self = arrive(fair, tid, now, interval);
		if (self.queue == &fair->prompt_queue)
			fair_cpu_note_prompt_wait(&fair->cpu, now);
	}
	fair->away.account.tid = 0;

	queue_insert(&self);
	bool ask = await_turn(fair, gil, &self, now);
	queue_remove(&self);
	fair->away = self;

	/* CPython ignores a time-out after a switch, but calls again at once. */
	ask = ask && *gil->switch_number == switches;
	fair->asked |= ask;
	return ask ? ETIMEDOUT : 0;
}

/* Moving a thread that sleeps takes no waiting, and saves it a move when its turn comes. */
static void fetch_strays(struct fair *fair)
{
	for (struct fair_waiter *each = fair->busy_queue.first; each; each = each->next)
		if (PEEK(each->state) == ASLEEP &&
		    __atomic_exchange_n(&each->strayed, false, __ATOMIC_ACQUIRE))
			fair_cpu_fetch_sleeper(&fair->cpu, each->account.tid);
}

void fair_take(struct fair *fair, const struct fair_gil *gil, int tid)
{
	if (!fair->contended) {
		fair->holder.tid = tid;
		return;
	}
	int64_t now = clock_ns(), interval = interval_ns(gil);
	settle(fair, now, interval);
	const struct fair_waiter *waited = fair->away.account.tid == tid ? &fair->away : NULL;
	start_hold(fair, waited ? waited->account : account_on_return(fair, tid, now, interval),
	           now, interval);
	if (waited && !waited->previous && !waited->resumes) {
		waited->queue->since = now;
		if (waited->queue == &fair->busy_queue)
			fair->served = MAX(fair->served, waited->sort_key);
	}
	fair->away.account.tid = 0;
	if (fair->resuming == tid)
		fair->resuming = 0;
	fair_cpu_take(&fair->cpu, tid, fair->busy, fair->busy_queue.first, now);
	if (fair->cpu.taken_at)
		fetch_strays(fair);
	fair->holder.cpu = fair_this_cpu();
	/* It may have set its timer with a prompt holder in mind. */
	if (fair->busy)
		wake(fair->prompt_queue.first);
}

static void end_hold(struct fair *fair, int64_t now, int64_t interval)
{
	struct fair_account *account = &fair->holder;
	int64_t held = now - fair->taken_at;
	/* One long hold proves nothing: the kernel may have taken the CPU away. */
	int64_t limit = BUSY_LOAD(interval) * 3 / 4;
	if (fair->asked)
		account->load = MIN(account->load + MIN(held, limit), 2 * limit);
	else
		account->load = account->load / 2 + MIN(held / 2, limit);
	account->served = MAX(account->served, fair->served) + held;
	/* Passing the turn on at each interruption would move the work from CPU to CPU. */
	if (fair->asked && fair->busy && account->returned && fair->prompt_queue.first &&
	    fair->busy_queue.first && now < fair->busy_queue.since + interval)
		fair->resuming = account->tid;
	account->dropped_at = now;
	account->cpu = fair_this_cpu();
	*account_slot(fair, account->tid) = *account;
}

/* While a prompt heir waits for a CPU, those behind it could be using the GIL. */
static void wake_successor(struct fair *fair, int64_t now, int64_t interval)
{
	struct fair_waiter *next = heir(fair, interval);
	int stand_ins = next == fair->prompt_queue.first && !fair->asked ? STAND_INS : 0;
	while (stand_ins-- && next && next->woken_at && now - next->woken_at >= SLOW_NS) {
		next = next->next;
		if (next)
			next->stands_in = true;
	}
	if (next && !next->woken_at)
		next->woken_at = now;
	wake(next);
}

int fair_drop(struct fair *fair, const struct fair_gil *gil, int tid)
{
	if (!fair->contended)
		return 0;
	int64_t now = clock_ns(), interval = interval_ns(gil);
	settle(fair, now, interval);
	/* When a free-threaded build turns the GIL off, each waiter signals as it leaves. */
	bool was_holder = fair->held && fair->holder.tid == tid;
	if (was_holder)
		end_hold(fair, now, interval);
	enum drop_cause cause = !fair->asked               ? DROP_UNASKED
	                        : fair->prompt_queue.first ? DROP_FOR_PROMPT
	                                                   : DROP_FOR_BUSY;
	fair_cpu_drop(&fair->cpu, tid, was_holder && fair->busy, cause, now);
	fair->held = false;
	fair->away.account.tid = 0;
	__atomic_store_n(&fair->dropped_at, now, __ATOMIC_RELAXED);

	fair->contended = fair->prompt_queue.first || fair->busy_queue.first;
	wake_successor(fair, now, interval);
	return 0;
}
