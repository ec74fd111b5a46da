%% erl -noshell -run beam_scenes main SCENE
%% Prints the scene's processes, answers each line of input with one of figures, and ends with it.
-module(beam_scenes).
-export([main/1, compute/1, dirty_compute/1, doze/1]).

main([Scene]) ->
    erlang:system_flag(scheduler_wall_time, true),
    persistent_term:put(rounds, counters:new(1, [write_concurrency])),
    Pids = [spawn(fun() -> repeat(Step) end) || Step <- steps(list_to_atom(Scene))],
    io:format("~s~n", [lists:join(" ", [pid_to_list(Pid) || Pid <- Pids])]),
    answer().

%% The rounds so far, and then each normal scheduler's active and total time.
answer() ->
    case io:get_line("") of
        eof -> halt();
        _ ->
            Times = lists:sort(erlang:statistics(scheduler_wall_time)),
            Normal = lists:sublist(Times, erlang:system_info(schedulers)),
            Rounds = counters:get(persistent_term:get(rounds), 1),
            io:format("~w~n", [[Rounds | [[Active, Total] || {_, Active, Total} <- Normal]]]),
            answer()
    end.

repeat(Step) ->
    Step(),
    counters:add(persistent_term:get(rounds), 1, 1),
    repeat(Step).

steps(idle) -> [];
steps(light) -> lists:duplicate(4, fun() -> timer:sleep(1) end);
steps(fib) -> [fun() -> fib(25) end];
steps(half) -> [fun() -> fib(33), timer:sleep(30) end];
steps(library) ->
    Words = [integer_to_list(erlang:phash2(N)) || N <- lists:seq(1, 200)],
    [fun() -> [string:uppercase(Word) || Word <- lists:sort(Words)], sets:from_list(Words) end];
steps(bif) ->
    Bytes = binary:copy(<<"x">>, 100000),
    [fun() -> digest(Bytes) end];
steps(long_nif) -> with_nifs(fun() -> compute(300000), timer:sleep(20) end);
steps(sleeping_nif) -> with_nifs(fun() -> doze(300000), timer:sleep(20) end);
steps(dirty_nif) -> with_nifs(fun() -> dirty_compute(300000), timer:sleep(20) end);
steps(short_nifs) -> with_nifs(fun() -> compute(5) end);
steps(hot_key) ->
    Table = ets:new(hits, [public]),
    lists:duplicate(16, fun() -> count(Table, hot, 1000) end);
steps(spread_keys) ->
    Table = ets:new(hits, [public, {write_concurrency, true}]),
    lists:duplicate(16, fun() -> count(Table, erlang:system_info(scheduler_id), 1000) end);
steps(ping) ->
    Partners = [spawn(fun pong/0) || _ <- lists:seq(1, 16)],
    [fun() -> ping(Partner, 100) end || Partner <- Partners].

with_nifs(Step) ->
    ok = erlang:load_nif(os:getenv("NIFS"), 0),
    [Step].

fib(N) when N < 2 -> N;
fib(N) -> fib(N - 1) + fib(N - 2).

digest(Bytes) -> {erlang:phash2(binary_part(Bytes, 0, 20000)), done}.

count(_, _, 0) -> ok;
count(Table, Key, Left) ->
    ets:update_counter(Table, Key, 1, {Key, 0}),
    count(Table, Key, Left - 1).

ping(_, 0) -> ok;
ping(Partner, Left) ->
    Partner ! self(),
    receive pong -> ping(Partner, Left - 1) end.

pong() ->
    receive From -> From ! pong end,
    pong().

compute(_Microseconds) -> erlang:nif_error(not_loaded).
dirty_compute(_Microseconds) -> erlang:nif_error(not_loaded).
doze(_Microseconds) -> erlang:nif_error(not_loaded).
