# For the Compose file. Add an `alerting` section to send the alerts to your Alertmanager.
global:
  scrape_interval: 15s
  evaluation_interval: 30s
rule_files: [rules.yml]
scrape_configs:
  - job_name: understudy-gateway
    static_configs:
      - targets: ["understudy:9464"]
  - job_name: understudy-model
    static_configs:
      - targets: ["understudy:9465"]
