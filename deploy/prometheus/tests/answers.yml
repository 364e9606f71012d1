rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: empty_output alerts, however many cold starts surround it
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+90x30}
      - {series: 'understudy_widgets_total{outcome="cold_start"}', values: 0+9000x30}
      - {series: 'understudy_fallbacks_total{reason="empty_output"}', values: 0+10x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: UnderstudyModelOutputUnusable
        exp_alerts:
          - exp_labels: {severity: ticket, reason: empty_output}
            exp_annotations:
              summary: "Store (unknown): over 5% of the model's lists end as empty_output."
              description: >-
                Those shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudymodeloutputunusable

  - name: rejected alerts, however many cold starts surround it
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+90x30}
      - {series: 'understudy_widgets_total{outcome="cold_start"}', values: 0+9000x30}
      - {series: 'understudy_fallbacks_total{reason="rejected"}', values: 0+10x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: UnderstudyModelOutputUnusable
        exp_alerts:
          - exp_labels: {severity: ticket, reason: rejected}
            exp_annotations:
              summary: "Store (unknown): over 5% of the model's lists end as rejected."
              description: >-
                Those shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudymodeloutputunusable

  - name: the odd rejection is normal
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal"}', values: 0+99x30}
      - {series: 'understudy_fallbacks_total{reason="rejected"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: UnderstudyModelOutputUnusable, exp_alerts: []}

  - name: ids that are not the storefront's open a ticket
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal", shopper="signed_in", placement="for_you"}', values: 0+1x60}
      - {series: 'understudy_widgets_total{outcome="cold_start", shopper="signed_in", placement="for_you"}', values: 0+99x60}
      - {series: 'understudy_widgets_total{outcome="personal", shopper="signed_in", placement="related"}', values: 0+500x60}
    alert_rule_test:
      - eval_time: 1h
        alertname: UnderstudyShoppersUnknown
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "Store (unknown): the model knows almost no signed-in shopper."
              description: >-
                Signed-in shoppers see the same bestsellers as new visitors.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyshoppersunknown

  - name: unknown guests and a fair share of new customers are normal
    interval: 1m
    input_series:
      - {series: 'understudy_widgets_total{outcome="personal", shopper="signed_in", placement="for_you"}', values: 0+40x60}
      - {series: 'understudy_widgets_total{outcome="cold_start", shopper="signed_in", placement="for_you"}', values: 0+60x60}
      - {series: 'understudy_widgets_total{outcome="cold_start", shopper="guest", placement="for_you"}', values: 0+9000x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: UnderstudyShoppersUnknown, exp_alerts: []}

  - name: widgets turn empty
    interval: 1m
    input_series:
      - {series: 'understudy_requests_total{source="model"}', values: 0+99x60}
      - {series: 'understudy_requests_total{source="presentation_fallback"}', values: 0+1x30 80+50x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: UnderstudyEmptyWidgets, exp_alerts: []}
      - eval_time: 45m
        alertname: UnderstudyEmptyWidgets
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "Store (unknown): over 5% of widgets are empty."
              description: "Shoppers see no products in those widgets. First run: understudy status"
              runbook_url: /user/runbook.md#understudyemptywidgets

  - name: calls begin to fail
    interval: 1m
    input_series:
      - {series: 'understudy_requests_total{source="model"}', values: 0+1000x60}
      - {series: 'understudy_errors_total{cause="caller_gone"}', values: 0+1x30 130+100x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: UnderstudyCallsFailing, exp_alerts: []}
      - eval_time: 45m
        alertname: UnderstudyCallsFailing
        exp_alerts:
          - exp_labels: {severity: ticket, cause: caller_gone}
            exp_annotations:
              summary: "Any store: calls to the gateway fail with caller_gone."
              description: "Shoppers get no widget from those calls. First run: understudy status"
              runbook_url: /user/runbook.md#understudycallsfailing
