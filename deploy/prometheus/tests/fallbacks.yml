rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: a total outage pages within 4 minutes, and stops 5 minutes after its end
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+600x360 216000x4 216600+600x20}
      - {series: 'understudy_fallbacks_total{reason="circuit_open"}', values: 0x360 600+600x4 3000x20}
    alert_rule_test:
      - {eval_time: 360m, alertname: UnderstudyFallbackBurn, exp_alerts: []}
      - eval_time: 364m
        alertname: UnderstudyFallbackBurn
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: >-
                Store (unknown): 80% of widgets that need the model get a fallback, mostly for circuit_open.
              description: >-
                Shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyfallbackburn
      - {eval_time: 370m, alertname: UnderstudyFallbackBurn, exp_alerts: []}

  - name: a fifth failing pages once the hour has burnt 14.4 budgets
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+100x360 36080+80x60}
      - {series: 'understudy_fallbacks_total{reason="timeout"}', values: 0x360 20+20x60}
    alert_rule_test:
      - {eval_time: 395m, alertname: UnderstudyFallbackBurn, exp_alerts: []}
      - eval_time: 410m
        alertname: UnderstudyFallbackBurn
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: >-
                Store (unknown): 20% of widgets that need the model get a fallback, mostly for timeout.
              description: >-
                Shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyfallbackburn

  - name: a tenth failing pages once 6 hours have burnt 6 budgets
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+100x360 36090+90x240}
      - {series: 'understudy_fallbacks_total{reason="rejected"}', values: 0x360 10+10x240}
    alert_rule_test:
      - {eval_time: 540m, alertname: UnderstudyFallbackBurn, exp_alerts: []}
      - eval_time: 590m
        alertname: UnderstudyFallbackBurn
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: >-
                Store (unknown): 10% of widgets that need the model get a fallback, mostly for rejected.
              description: >-
                Shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyfallbackburn

  - name: 3% failing opens a ticket and pages nobody
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+97x120}
      - {series: 'understudy_fallbacks_total{reason="timeout"}', values: 0+3x120}
    alert_rule_test:
      - {eval_time: 30m, alertname: UnderstudyFallbackSlowBurn, exp_alerts: []}
      - eval_time: 2h
        alertname: UnderstudyFallbackSlowBurn
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "Store (unknown): the model has failed at over twice its error budget for hours."
              description: >-
                Some shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyfallbackslowburn
      - {eval_time: 2h, alertname: UnderstudyFallbackBurn, exp_alerts: []}

  - name: a wave of new visitors and opt-outs neither pages nor inflates a few timeouts
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+5x120}
      - {series: 'understudy_widgets_total{outcome="cold_start"}', values: 0+1000x120}
      - {series: 'understudy_widgets_total{outcome="not_asked"}', values: 0+9000x120}
      - {series: 'understudy_fallbacks_total{reason="cold_start"}', values: 0+7000x120}
      - {series: 'understudy_fallbacks_total{reason="opted_out"}', values: 0+3000x120}
      - {series: 'understudy_fallbacks_total{reason="timeout"}', values: 0+5x120}
    alert_rule_test:
      - {eval_time: 2h, alertname: UnderstudyFallbackBurn, exp_alerts: []}
      - {eval_time: 2h, alertname: UnderstudyFallbackSlowBurn, exp_alerts: []}

  - name: guests and opt-outs do not hide an outage
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0x10}
      - {series: 'understudy_widgets_total{outcome="not_asked"}', values: 0+9000x10}
      - {series: 'understudy_fallbacks_total{reason="cold_start"}', values: 0+6000x10}
      - {series: 'understudy_fallbacks_total{reason="opted_out"}', values: 0+3000x10}
      - {series: 'understudy_fallbacks_total{reason="model_error"}', values: 0+10x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: UnderstudyFallbackBurn
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: >-
                Store (unknown): 100% of widgets that need the model get a fallback, mostly for model_error.
              description: >-
                Shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyfallbackburn

  - name: a busy deployment does not hide the outage of another
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal", namespace="eu"}', values: 0+9000x10}
      - {series: 'understudy_fallbacks_total{reason="timeout", namespace="eu"}', values: 0+20x10}
      - {series: 'understudy_widgets_total{outcome="personal", namespace="kr"}', values: 0x10}
      - {series: 'understudy_fallbacks_total{reason="no_time", namespace="kr"}', values: 0+10x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: UnderstudyFallbackBurn
        exp_alerts:
          - exp_labels: {severity: page, namespace: kr}
            exp_annotations:
              summary: >-
                Store (unknown): 100% of widgets that need the model get a fallback, mostly for no_time.
              description: >-
                Shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyfallbackburn

  - name: the switch pages nobody
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0x120}
      - {series: 'understudy_fallbacks_total{reason="timeout"}', values: 0x120}
      - {series: 'understudy_fallbacks_total{reason="switched_off"}', values: 0+600x120}
    alert_rule_test:
      - {eval_time: 2h, alertname: UnderstudyFallbackBurn, exp_alerts: []}
      - {eval_time: 2h, alertname: UnderstudyFallbackSlowBurn, exp_alerts: []}

  - name: three failures on a quiet night page nobody
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0x120}
      - {series: 'understudy_fallbacks_total{reason="timeout"}', values: 0x10 1 2 3x110}
    alert_rule_test:
      - {eval_time: 14m, alertname: UnderstudyFallbackBurn, exp_alerts: []}
      - {eval_time: 40m, alertname: UnderstudyFallbackBurn, exp_alerts: []}
      - {eval_time: 90m, alertname: UnderstudyFallbackSlowBurn, exp_alerts: []}

  - name: a restart is no outage
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+600x20 0+600x20}
      - {series: 'understudy_fallbacks_total{reason="timeout"}', values: 5000x20 0x20}
      - {series: 'understudy_requests_total{source="model"}', values: 0+600x20 0+600x20}
    alert_rule_test:
      - {eval_time: 24m, alertname: UnderstudyFallbackBurn, exp_alerts: []}

  - name: the fallback rate is recorded by reason and source
    interval: 1m
    input_series:
      - {series: 'understudy_requests_total{source="model"}', values: 0+180x10}
      - {series: 'understudy_requests_total{source="fallback_bestseller"}', values: 0+60x10}
      - {series: 'understudy_fallbacks_total{reason="timeout", source="fallback_bestseller"}', values: 0+60x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: UnderstudyFallbackSlowBurn, exp_alerts: []}
    promql_expr_test:
      - expr: understudy:fallback_share:ratio5m
        eval_time: 10m
        exp_samples:
          - labels: 'understudy:fallback_share:ratio5m{reason="timeout", source="fallback_bestseller"}'
            value: 0.25
