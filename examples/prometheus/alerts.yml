# Alerts on the metrics of `treadle watch`. The thresholds suit a web service; adjust them.
groups:
  - name: treadle
    rules:
      - alert: GilStalls
        expr: increase(treadle_stalls_total[10m]) > 5
        labels:
          severity: warning
        annotations:
          summary: "Threads keep stalling on the GIL on {{ $labels.instance }}"
          description: "The log of treadle watch names the line at fault and the trace."

      - alert: LoopStalls
        expr: increase(treadle_loop_stalls_total[10m]) > 5
        labels:
          severity: warning
        annotations:
          summary: "An event loop keeps being blocked on {{ $labels.instance }}"
          description: "The log of treadle watch names the line at fault and the trace."

      - alert: GilStuck
        expr: treadle_gil_longest_current_wait_seconds > 10
        labels:
          severity: critical
        annotations:
          summary: "A thread has waited over 10 s for the GIL on {{ $labels.instance }}"
          description: "Its process runs no other Python code. The log names the holder's line."

      - alert: GilSaturated
        expr: >
          sum without (thread) (rate(treadle_gil_held_seconds_total[5m])) / (treadle_gils > 0) > 0.9
          and sum without (thread) (rate(treadle_gil_waiting_seconds_total[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The GIL is the bottleneck on {{ $labels.instance }}"
          description: "More threads will not help. Add processes, or move work out of Python."

      - alert: ThreadsHung
        expr: treadle_hung_threads > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} threads hang ({{ $labels.kind }}) on {{ $labels.instance }}"
          description: "The log of treadle watch names the threads, what they hold and their lines."

      - alert: WaitStalls
        expr: increase(treadle_wait_stalls_total[10m]) > 5
        labels:
          severity: warning
        annotations:
          summary: "Threads keep stalling ({{ $labels.state }}) on {{ $labels.instance }}"
          description: "The log of treadle watch names the culprit and the trace."

      - alert: LineHoldsUpThreads
        expr: rate(treadle_wait_blame_seconds_total{state=~"lock|world"}[5m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Threads queue behind {{ $labels.line }} on {{ $labels.instance }}"
          description: "That line runs while a lock or a pool's slot is held, or the world is stopped."

      - alert: CpuStarved
        expr: >
          sum without (thread) (rate(treadle_runqueue_seconds_total[5m]))
          > 0.1 + 0.5 * sum without (thread) (rate(treadle_cpu_seconds_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Threads are queueing for a CPU on {{ $labels.instance }}"
          description: "Check the host's load, CPU bindings and treadle_throttled_seconds_total."

      - alert: TreadleLosingEvents
        expr: increase(treadle_lost_events_total[10m]) > 0
        labels:
          severity: info
        annotations:
          summary: "treadle is losing events on {{ $labels.instance }}"
          description: "Held and waiting times are too low for as long as this lasts."

      - alert: TreadleCannotSave
        expr: increase(treadle_failed_traces_total[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: "treadle could not save a trace on {{ $labels.instance }}"
          description: "Its log gives the cause."
