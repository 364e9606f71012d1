rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: one gateway of two is a ticket, and both are a page
    interval: 1m
    input_series:
      - {series: 'up{job="understudy-gateway", instance="a"}', values: 0x30}
      - {series: 'up{job="understudy-gateway", instance="b"}', values: 1x19 0x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: UnderstudyTargetMissing, exp_alerts: []}
      - eval_time: 15m
        alertname: UnderstudyTargetMissing
        exp_alerts:
          - exp_labels: {severity: ticket, job: understudy-gateway, instance: a}
            exp_annotations:
              summary: "All stores: Prometheus cannot scrape a of understudy-gateway."
              description: >-
                Shoppers notice nothing while another replica answers. With no model server they see the
                fallback.
                First run: understudy status
              runbook_url: /user/runbook.md#understudytargetmissing
      - {eval_time: 15m, alertname: UnderstudyGatewayMissing, exp_alerts: []}
      - eval_time: 23m
        alertname: UnderstudyGatewayMissing
        exp_alerts:
          - exp_labels: {severity: page, job: understudy-gateway}
            exp_annotations:
              summary: "All stores: Prometheus can scrape no gateway."
              description: >-
                Shoppers see no recommendations, unless only the scraping is broken.
                First run: understudy recommend
              runbook_url: /user/runbook.md#understudygatewaymissing

  - name: the gateways of one deployment leave service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="understudy-gateway", namespace="eu"}', values: 1x20}
      - {series: 'up{job="understudy-gateway", namespace="kr"}', values: 1x5 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: UnderstudyGatewayMissing, exp_alerts: []}
      - eval_time: 9m
        alertname: UnderstudyGatewayMissing
        exp_alerts:
          - exp_labels: {severity: page, job: understudy-gateway, namespace: kr}
            exp_annotations:
              summary: "All stores: Prometheus can scrape no gateway."
              description: >-
                Shoppers see no recommendations, unless only the scraping is broken.
                First run: understudy recommend
              runbook_url: /user/runbook.md#understudygatewaymissing

  - name: no gateway was ever scraped
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="a"}', values: 0x20}
    alert_rule_test:
      - eval_time: 3m
        alertname: UnderstudyGatewayMissing
        exp_alerts:
          - exp_labels: {severity: page, job: understudy-gateway}
            exp_annotations:
              summary: "All stores: Prometheus can scrape no gateway."
              description: >-
                Shoppers see no recommendations, unless only the scraping is broken.
                First run: understudy recommend
              runbook_url: /user/runbook.md#understudygatewaymissing
      - {eval_time: 20m, alertname: UnderstudyTargetMissing, exp_alerts: []}

  - name: the model servers leave service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="understudy-model", instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - eval_time: 20m
        alertname: UnderstudyTargetMissing
        exp_alerts:
          - exp_labels: {severity: ticket, job: understudy-model}
            exp_annotations:
              summary: "All stores: Prometheus cannot scrape any server of understudy-model."
              description: >-
                Shoppers notice nothing while another replica answers. With no model server they see the
                fallback.
                First run: understudy status
              runbook_url: /user/runbook.md#understudytargetmissing

  - name: a replica that is scaled away is not missing
    interval: 1m
    input_series:
      - {series: 'up{job="understudy-model", instance="a"}', values: 1x5 stale}
      - {series: 'up{job="understudy-model", instance="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: UnderstudyTargetMissing, exp_alerts: []}
