# prometheus --config.file=examples/prometheus/prometheus.yml
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: treadle
    static_configs:
      - targets: ["127.0.0.1:9473"]
