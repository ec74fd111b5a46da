treadle(1)

# NAME

treadle - show why a program's threads are waiting, and fix it

# SYNOPSIS

*treadle* _COMMAND_ [_OPTION_...]

# DESCRIPTION

A thread that is not running is waiting for CPython's interpreter lock (the GIL)
or for a CPU. treadle records both on one clock and names the line at fault. It
can also change which thread gets the lock next, and bind threads to CPUs in the
orders of Erlang's *+sbt*.

A command that follows a program takes either *--* and the program's command
line, or *-p* and the id of a running process. Durations are written _500us_,
_30ms_, _2s_ or _5m_; a bare number is seconds. The program keeps its standard
streams, terminal, signals and exit status; treadle's own words go to standard
error. A command that reads a trace takes the newest _\*.treadle_ in the working
folder when none is named.

# COMMANDS

@COMMANDS@

# PERMISSIONS

Recording a program that treadle starts needs no privilege. Three system calls
add to what it sees, and *treadle doctor* says which of them are allowed:

*perf_event_open*(2)
	gives the moment of every switch, and the native function of a long hold.
	Without it, CPU and run-queue times come from _/proc_.

*process_vm_readv*(2)
	gives the holder's stack in the middle of a long hold. Without it, stacks
	are taken when the lock changes hands.

*ptrace*(2)
	is needed to attach to a running Python with *-p*.

A trace holds file names and source lines, so only its owner may read it.

# EXIT STATUS

A command that starts a program exits with that program's status. Otherwise:

*0*
	Success.

*1*
	treadle failed; the message gives the cause and the remedy.

*2*
	The command line was wrong.

*126*, *127*
	The program could not be run, or was not found.

# EXAMPLES

```
treadle record -o app.treadle -- python3 app.py
treadle report app.treadle
treadle view app.treadle
```

# SEE ALSO

*erl*(1), *taskset*(1), *proc*(5), *cgroups*(7)
