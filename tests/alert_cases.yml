# For `promtool test rules`: on "sick" every alert fires, and on "well" none does.
rule_files:
  - ../examples/prometheus/alerts.yml
tests:
  - interval: 1m
    input_series:
      - { series: 'treadle_stalls_total{instance="sick"}', values: "0+1x30" }
      - { series: 'treadle_stalls_total{instance="well"}', values: "0x25 1x5" }
      - { series: 'treadle_gil_longest_current_wait_seconds{instance="sick"}', values: "11x30" }
      - { series: 'treadle_gil_longest_current_wait_seconds{instance="well"}', values: "1x30" }
      - { series: 'treadle_gils{instance="sick"}', values: "1x30" }
      - { series: 'treadle_gils{instance="well"}', values: "4x30" }
      - { series: 'treadle_gil_held_seconds_total{instance="sick",thread="a"}', values: "0+29x30" }
      - { series: 'treadle_gil_held_seconds_total{instance="sick",thread="b"}', values: "0+29x30" }
      - { series: 'treadle_gil_held_seconds_total{instance="well",thread="a"}', values: "0+90x30" }
      - { series: 'treadle_gil_waiting_seconds_total{instance="sick",thread="a"}', values: "0+50x30" }
      - { series: 'treadle_gil_waiting_seconds_total{instance="well",thread="a"}', values: "0+50x30" }
      - { series: 'treadle_cpu_seconds_total{instance="sick",thread="a"}', values: "0+30x30" }
      - { series: 'treadle_cpu_seconds_total{instance="well",thread="a"}', values: "0+90x30" }
      - { series: 'treadle_runqueue_seconds_total{instance="sick",thread="a"}', values: "0+30x30" }
      - { series: 'treadle_runqueue_seconds_total{instance="well",thread="a"}', values: "0+9x30" }
      - { series: 'treadle_hung_threads{instance="sick",kind="deadlock"}', values: "0x20 2x10" }
      - { series: 'treadle_hung_threads{instance="well",kind="deadlock"}', values: "0x29 2" }
      - { series: 'treadle_wait_stalls_total{instance="sick",state="lock"}', values: "0+1x30" }
      - { series: 'treadle_wait_stalls_total{instance="well",state="lock"}', values: "0x25 2x5" }
      - { series: 'treadle_wait_blame_seconds_total{instance="sick",line="a.py:1",state="lock"}', values: "0+90x30" }
      - { series: 'treadle_wait_blame_seconds_total{instance="well",line="a.py:1",state="lock"}', values: "0+6x30" }
      - { series: 'treadle_wait_blame_seconds_total{instance="well",line="a.py:2",state="signal"}', values: "0+90x30" }
      - { series: 'treadle_loop_stalls_total{instance="sick"}', values: "0+1x30" }
      - { series: 'treadle_loop_stalls_total{instance="well"}', values: "0x25 2x5" }
      - { series: 'treadle_lost_events_total{instance="sick"}', values: "0+1x30" }
      - { series: 'treadle_lost_events_total{instance="well"}', values: "5x30" }
      - { series: 'treadle_failed_traces_total{instance="sick"}', values: "0+1x30" }
      - { series: 'treadle_failed_traces_total{instance="well"}', values: "0x30" }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{instance="sick"}', value: 10 }
