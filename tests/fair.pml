/*
 * CPython's take_gil() and drop_gil() over src/preload/gil/fair.c, for spin. tests/test_fair.py runs it.
 *
 * Whatever happens under the GIL's mutex is one step. Loads, ranks and the credit become free
 * choices: a thread joins either queue, at either end, and either queue may be the first due.
 * What their limits guarantee is kept: no waiter is overtaken again and again, and each queue ages.
 *
 * One thing is assumed of the kernel. A releaser may retake the GIL before a woken waiter runs,
 * every time. But when a holder was asked to drop, a third thread does not win that race every time.
 *
 * Each of these breaks the policy, to show that a check can fail:
 *   -DTIMER_RESTARTS  each drop restarts the waiters' time, as in stock CPython
 *   -DNO_RELAY        a waiter that is no longer the heir does not wake the one that is
 *   -DALWAYS_SWITCH   an asked holder waits for a switch even when nobody is left to take over
 */
#define N 3
#define NOBODY 0
#define MAIN 1
#define PROMPT 0
#define BUSY 1

/* CPython's state. The main thread is the one that finalises. */
bool locked, request, finalising;
byte last_holder;
bool awaits_switch[N + 1];

/* The policy's. */
typedef Queue { byte at[N]; bool due };
Queue queues[2];
bool awake[N + 1], queued[N + 1], overtaken[N + 1];
bool asked, contended;
bit favoured, older;
byte resuming;

/* For the checks and the assumption. */
bool wants, may_flip, lucky;
byte holders;

#define FIRST(q) queues[q].at[0]
#define EMPTY(q) (FIRST(q) == NOBODY)
#define HEIR ((resuming != NOBODY || EMPTY(BUSY)) -> FIRST(PROMPT) : \
              (EMPTY(PROMPT) -> FIRST(BUSY) : FIRST((queues[older].due -> older : favoured))))
#define ENDS (finalising && me != MAIN)
#define OVERDUE (FIRST(mine) == me && queues[mine].due)
#define STIRS(t) (queued[t] && awake[t])
#define SOMEONE_STIRS (STIRS(1) || STIRS(2) || STIRS(3))

#define wake(t) awake[t] = t != NOBODY

inline join(q, in_front)
{
	if
	:: in_front && !EMPTY(q) ->
		overtaken[FIRST(q)] = true;
		queues[q].at[2] = queues[q].at[1];
		queues[q].at[1] = FIRST(q);
		FIRST(q) = me
	:: EMPTY(q) -> FIRST(q) = me; older = 1 - q
	:: !in_front && !EMPTY(q) && queues[q].at[1] == NOBODY -> queues[q].at[1] = me
	:: else -> queues[q].at[2] = me
	fi;
	mine = q;
	queued[me] = true;
	contended = true
}

#define MAY_OVERTAKE(q) (!EMPTY(q) && !overtaken[FIRST(q)])

inline arrive()
{
	if
	:: resuming == me -> resuming = NOBODY; join(BUSY, MAY_OVERTAKE(BUSY))
	:: else ->
		if
		:: true -> join(PROMPT, false)
		:: true -> join(BUSY, false)
		:: MAY_OVERTAKE(PROMPT) -> join(PROMPT, true)
		:: MAY_OVERTAKE(BUSY) -> join(BUSY, true)
		fi
	fi
}

inline leave()
{
	d_step {
		if
		:: FIRST(mine) == me ->
			FIRST(mine) = queues[mine].at[1];
			queues[mine].at[1] = queues[mine].at[2];
			queues[mine].due = false;
			older = 1 - mine
		:: queues[mine].at[1] == me -> queues[mine].at[1] = queues[mine].at[2]
		:: else
		fi;
		queues[mine].at[2] = NOBODY;
		queued[me] = false;
		awake[me] = false;
		overtaken[me] = false;
		mine = 0
	}
}

inline choose_favourite()
{
	if
	:: favoured = PROMPT
	:: favoured = BUSY
	fi
}

inline take()
{
	holders++;
	assert(holders == 1);
	locked = true;
	last_holder = me;
	request = false;
	asked = false;
	may_flip = false;
	wants = wants && me != MAIN;
	resuming = (resuming == me -> NOBODY : resuming);
	awaits_switch[3] = false; awaits_switch[1] = false; awaits_switch[2] = false
}

inline drop()
{
	holders--;
	locked = false;
	if
	:: asked && !EMPTY(PROMPT) && !EMPTY(BUSY) && !queues[BUSY].due -> resuming = me
	:: true
	fi;
	contended = !EMPTY(PROMPT) || !EMPTY(BUSY);
#ifdef TIMER_RESTARTS
	queues[PROMPT].due = false;
	queues[BUSY].due = false;
#endif
	choose_favourite();
	may_flip = !EMPTY(PROMPT) && !EMPTY(BUSY);
	wake(HEIR);
	if
	:: !asked && queues[PROMPT].at[1] != NOBODY -> wake(queues[PROMPT].at[1])
	:: true
	fi
}

active [N] proctype thread()
{
	byte me = _pid + 1;
	bit mine;

outside:
	atomic {
		!(!locked && asked && lucky && SOMEONE_STIRS) ->
		if
		:: ENDS -> goto gone
		:: !ENDS && !locked ->
			lucky = lucky || asked && SOMEONE_STIRS;
			take();
			goto taken
		:: !ENDS && locked ->
			arrive();
			wants = wants || me == MAIN;
			awake[me] = true
		fi
	}

waiting:
	atomic {
		awake[me] ->
		awake[me] = false;
		if
		:: !locked && HEIR == me ->
			leave();
			lucky = false;
			take();
			goto taken
		/* It stands in for a slow heir. */
		:: !locked && !asked && mine == PROMPT && FIRST(PROMPT) != me ->
			leave();
			take();
			goto taken
		:: !locked && HEIR != me ->
#ifndef NO_RELAY
			wake(HEIR)
#else
			skip
#endif
		/* At a time-out CPython ends a daemon thread, and 3.9 leaves its request standing. */
		:: locked && ENDS -> leave(); goto gone
		/* It may ask early, and must once it is overdue. */
		:: locked && !ENDS -> asked = true; request = true
		:: locked && !ENDS && !OVERDUE
		fi;
		goto waiting
	}

taken:
	/* It lets go of its own accord, or only when asked, or begins to finalise. */
	if
	:: atomic { drop() }
	:: !ENDS ->
end_holding:
		atomic { request -> drop() }
	:: atomic { me == MAIN && !finalising -> finalising = true; goto taken }
	fi;

	/* Forced switching, under the other mutex. */
	atomic {
		if
		:: request && last_holder == me ->
			request = false;
#ifdef ALWAYS_SWITCH
			awaits_switch[me] = true
#else
			awaits_switch[me] = contended
#endif
		:: else
		fi
	}
	atomic {
		!awaits_switch[me] ->
		if
		:: goto outside
		:: goto gone
		fi
	}
gone:
	skip
}

/* Timers. Each queue comes due, which ends a turn that was being kept. */
active [2] proctype timer()
{
	bit q = _pid - N;
end:	do
	:: d_step {
		!EMPTY(q) && (!queues[q].due || !awake[FIRST(q)] && locked && !asked) ->
		queues[q].due = true;
		resuming = (q == BUSY -> NOBODY : resuming);
		wake(FIRST(q))
	}
	:: d_step { finalising && locked && FIRST(q) > MAIN && !awake[FIRST(q)] -> wake(FIRST(q)) }
	od
}

/* Time passes between a drop and the wake-up, so the heir may change. */
active proctype drift()
{
end:	do
	:: atomic { may_flip -> may_flip = false; choose_favourite() }
	od
}

/* Invariant 3: a free GIL needs no timer to find its next holder, but to end a kept turn. */
active proctype no_lost_wake_up()
{
end:	atomic {
		!locked && (!EMPTY(PROMPT) || !EMPTY(BUSY) && resuming == NOBODY) && !SOMEONE_STIRS ->
		assert(false)
	}
}

#ifdef LIVENESS
ltl no_starvation { [] (wants -> <> !wants) }
#endif
