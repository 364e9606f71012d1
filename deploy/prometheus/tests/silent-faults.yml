rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: UnderstudyUnmatchedRequests fires
    interval: 1m
    input_series: [{series: 'understudy_unmatched_widgets_total{what="store"}', values: 0+5x60}]
    alert_rule_test:
      - eval_time: 1h
        alertname: UnderstudyUnmatchedRequests
        exp_alerts:
          - exp_labels: {severity: ticket, what: store}
            exp_annotations:
              summary: "Store (unknown): requests ask for a store that is not in the published data."
              description: "Shoppers see no products in those widgets. First run: understudy status"
              runbook_url: /user/runbook.md#understudyunmatchedrequests
  - name: UnderstudyUnmatchedRequests keeps quiet
    interval: 1m
    input_series: [{series: 'understudy_unmatched_widgets_total{what="store"}', values: 0x20 1x40}]
    alert_rule_test: [{eval_time: 1h, alertname: UnderstudyUnmatchedRequests, exp_alerts: []}]

  - name: UnderstudyTrafficGone fires
    interval: 1m
    input_series: [{series: 'understudy_requests_total{source="model"}', values: 0+200x30 6000x30}]
    alert_rule_test:
      - eval_time: 1h
        alertname: UnderstudyTrafficGone
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "Store (unknown): no widget was requested in 15 minutes, after 6 busy hours."
              description: "Shoppers may see no recommendations at all. First run: understudy status"
              runbook_url: /user/runbook.md#understudytrafficgone
  - name: UnderstudyTrafficGone keeps quiet
    interval: 1m
    input_series: [{series: 'understudy_requests_total{source="model"}', values: 0+1x30 30x30}]
    alert_rule_test: [{eval_time: 1h, alertname: UnderstudyTrafficGone, exp_alerts: []}]

  - name: UnderstudyTokensRefused fires
    interval: 1m
    input_series: [{series: 'understudy_tokens_refused_total{job="understudy-gateway"}', values: 0+5x60}]
    alert_rule_test:
      - eval_time: 1h
        alertname: UnderstudyTokensRefused
        exp_alerts:
          - exp_labels: {severity: ticket, job: understudy-gateway}
            exp_annotations:
              summary: "Any store: understudy-gateway refuses calls with a missing or wrong token."
              description: "Shoppers get no widget from those calls. First run: understudy status"
              runbook_url: /user/runbook.md#understudytokensrefused
  - name: UnderstudyTokensRefused keeps quiet
    interval: 1m
    input_series: [{series: 'understudy_tokens_refused_total{job="understudy-gateway"}', values: 0x50 1x10}]
    alert_rule_test: [{eval_time: 1h, alertname: UnderstudyTokensRefused, exp_alerts: []}]

  - name: UnderstudyWorkerReplaced fires
    interval: 1m
    input_series: [{series: 'understudy_workers_replaced_total{job="understudy-model", cause="stuck"}', values: 0x50 1x10}]
    alert_rule_test:
      - eval_time: 1h
        alertname: UnderstudyWorkerReplaced
        exp_alerts:
          - exp_labels: {severity: ticket, job: understudy-model, cause: stuck}
            exp_annotations:
              summary: "All stores: a worker of understudy-model was replaced (stuck)."
              description: >-
                Shoppers whose calls were on that worker got the fallback or no widget.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyworkerreplaced
  - name: UnderstudyWorkerReplaced keeps quiet
    interval: 1m
    input_series: [{series: 'understudy_workers_replaced_total{job="understudy-model", cause="stuck"}', values: 0x60}]
    alert_rule_test: [{eval_time: 1h, alertname: UnderstudyWorkerReplaced, exp_alerts: []}]

  - name: UnderstudyPollStuck fires
    interval: 1m
    input_series: [{series: 'understudy_poll_age_seconds', values: 0+60x60}]
    alert_rule_test:
      - eval_time: 1h
        alertname: UnderstudyPollStuck
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: "All stores: a gateway has stopped reading Redis and its settings file."
              description: >-
                Shoppers may see products that are now blocked or out of stock.
                First run: understudy status
              runbook_url: /user/runbook.md#understudypollstuck
  - name: UnderstudyPollStuck keeps quiet
    interval: 1m
    input_series: [{series: 'understudy_poll_age_seconds', values: 0.2x60}]
    alert_rule_test: [{eval_time: 1h, alertname: UnderstudyPollStuck, exp_alerts: []}]

  - name: UnderstudyPurchasesDropped fires
    interval: 1m
    input_series: [{series: 'understudy_event_calls_dropped_total{kind="purchases"}', values: 0+5x60}]
    alert_rule_test:
      - eval_time: 1h
        alertname: UnderstudyPurchasesDropped
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: >-
                Store (unknown): purchase events are dropped early, because its share of Redis is full.
              description: >-
                Shoppers may see recommendations that ignore recent purchases.
                First run: understudy status
              runbook_url: /user/runbook.md#understudypurchasesdropped
  - name: UnderstudyPurchasesDropped keeps quiet
    interval: 1m
    input_series: [{series: 'understudy_event_calls_dropped_total{kind="purchases"}', values: 0x60}]
    alert_rule_test: [{eval_time: 1h, alertname: UnderstudyPurchasesDropped, exp_alerts: []}]

  - name: a large healthy store does not hide a small one's outage
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{store="large", outcome="personal"}', values: 0+9000x60}
      - {series: 'understudy_widgets_total{store="small", outcome="personal"}', values: 0x60}
      - {series: 'understudy_fallbacks_total{store="large", reason="timeout"}', values: 0x60}
      - {series: 'understudy_fallbacks_total{store="small", reason="model_error"}', values: 0+20x60}
    alert_rule_test:
      - eval_time: 10m
        alertname: UnderstudyFallbackBurn
        exp_alerts:
          - exp_labels: {severity: page, store: small}
            exp_annotations:
              summary: >-
                Store small: 100% of widgets that need the model get a fallback, mostly for model_error.
              description: >-
                Shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyfallbackburn

  - name: widgets hidden as repeats are not a fault
    interval: 1m
    input_series:
      - {series: 'understudy_requests_total{source="fallback_bestseller"}', values: 0+50x60}
      - {series: 'understudy_requests_total{source="presentation_fallback"}', values: 0+50x60}
      - {series: 'understudy_hidden_repeats_total', values: 0+50x60}
    alert_rule_test: [{eval_time: 1h, alertname: UnderstudyEmptyWidgets, exp_alerts: []}]

  - name: a refill of Redis opens a ticket for a while
    interval: 1m
    input_series: [{series: understudy_redis_refills_total, values: 0x10 1x50}]
    alert_rule_test:
      - eval_time: 15m
        alertname: UnderstudyRedisRefilled
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "All stores: Redis lost data, and a gateway restored its own copy."
              description: >-
                Shoppers see the same lists as before, but their earlier browsing is forgotten.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyredisrefilled
      - {eval_time: 1h, alertname: UnderstudyRedisRefilled, exp_alerts: []}
