# For the Compose file. docs/operations.md explains the two settings that are commented out.
global:
  scrape_interval: 15s
  evaluation_interval: 30s
  # external_labels: {runbook: URL_OF_YOUR_COPY_OF_THE_RUNBOOK}
# alerting:
#   alertmanagers:
#     - static_configs: [{targets: ["HOST:PORT"]}]
rule_files: [rules.yml]
scrape_configs:
  - job_name: understudy-gateway
    static_configs:
      - targets: ["understudy:9464"]
  - job_name: understudy-model
    static_configs:
      - targets: ["understudy:9465"]
