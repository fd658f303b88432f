# The Prometheus of compose.yaml's profile "monitoring".
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: firn
    static_configs:
      - targets: ["firn-1:9680", "firn-2:9680", "firn-3:9680"]
