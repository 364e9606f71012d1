rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: one replica is left without a list
    interval: 1m
    input_series:
      - {series: 'understudy_lists_held{instance="a"}', values: 1x30}
      - {series: 'understudy_lists_held{instance="b"}', values: 1x9 0x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: UnderstudyNoList, exp_alerts: []}
      - eval_time: 21m
        alertname: UnderstudyNoList
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: "All stores: a gateway has no bestseller list to fall back on."
              description: >-
                Shoppers who get no personal answer see new arrivals, curated picks or an empty widget.
                First run: understudy status
              runbook_url: /user/runbook.md#understudynolist

  - name: a list goes stale
    interval: 1m
    input_series:
      - {series: 'understudy_list_stale{instance="a", store="eu"}', values: 0x35}
      - {series: 'understudy_list_stale{instance="b", store="eu"}', values: 0x9 1x25}
    alert_rule_test:
      - {eval_time: 24m, alertname: UnderstudyListStale, exp_alerts: []}
      - eval_time: 26m
        alertname: UnderstudyListStale
        exp_alerts:
          - exp_labels: {severity: ticket, store: eu}
            exp_annotations:
              summary: "Store eu: the bestseller list is out of date."
              description: >-
                Shoppers see the old list, under a title that does not call it current.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyliststale

  - name: a refresh is refused
    interval: 1m
    input_series:
      - {series: 'understudy_refresh_refused{instance="a", store="eu"}', values: 0x25}
      - {series: 'understudy_refresh_refused{instance="b", store="eu"}', values: 0x9 1x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: UnderstudyRefreshRefused, exp_alerts: []}
      - eval_time: 16m
        alertname: UnderstudyRefreshRefused
        exp_alerts:
          - exp_labels: {severity: ticket, store: eu}
            exp_annotations:
              summary: "Store eu: the latest bestseller refresh was refused or failed."
              description: "Shoppers see the previous list, if there is one. First run: understudy status"
              runbook_url: /user/runbook.md#understudyrefreshrefused

  - name: training fails, and the link starts with the external label
    external_labels: {runbook: "https://wiki.example/runbook"}
    interval: 1m
    input_series:
      - {series: 'understudy_job_failed{store="eu", name="train"}', values: 0x9 1x25}
    alert_rule_test:
      - {eval_time: 24m, alertname: UnderstudyJobFailed, exp_alerts: []}
      - eval_time: 26m
        alertname: UnderstudyJobFailed
        exp_alerts:
          - exp_labels: {severity: ticket, store: eu, name: train}
            exp_annotations:
              summary: "Store eu: the latest train job failed."
              description: >-
                Shoppers see recommendations from the previous model, if there is one.
                First run: understudy status
              runbook_url: https://wiki.example/runbook#understudyjobfailed

  - name: one replica loses Redis
    interval: 1m
    input_series:
      - {series: 'understudy_redis_up{instance="a"}', values: 1x25}
      - {series: 'understudy_redis_up{instance="b"}', values: 1x9 0x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: UnderstudyRedisUnreachable, exp_alerts: []}
      - eval_time: 16m
        alertname: UnderstudyRedisUnreachable
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "All stores: a gateway cannot reach Redis."
              description: >-
                Shoppers still see recommendations, but new blocks, stock changes and lists do not take
                effect.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyredisunreachable

  - name: a state folder fills up
    interval: 1m
    input_series:
      - {series: 'understudy_problem{instance="a", what="state_folder"}', values: 0x25}
      - {series: 'understudy_problem{instance="b", what="state_folder"}', values: 0x9 1x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: UnderstudyGatewayProblem, exp_alerts: []}
      - eval_time: 16m
        alertname: UnderstudyGatewayProblem
        exp_alerts:
          - exp_labels: {severity: ticket, what: state_folder}
            exp_annotations:
              summary: "All stores: a gateway reports the problem state_folder."
              description: >-
                Shoppers still see recommendations, which may miss recent changes.
                First run: understudy status
              runbook_url: /user/runbook.md#understudygatewayproblem

  - name: Redis has an alert of its own
    interval: 1m
    input_series:
      - {series: 'understudy_problem{what="redis"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: UnderstudyGatewayProblem, exp_alerts: []}

  - name: an old replica comes back after a fresh start
    interval: 1m
    input_series:
      - {series: 'understudy_problem{instance="a", what="other_deployment"}', values: 0x20}
      - {series: 'understudy_problem{instance="b", what="other_deployment"}', values: 0x4 1x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: UnderstudyOtherDeployment, exp_alerts: []}
      - {eval_time: 20m, alertname: UnderstudyGatewayProblem, exp_alerts: []}
      - eval_time: 7m
        alertname: UnderstudyOtherDeployment
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "All stores: a gateway's state folder and Redis belong to different deployments."
              description: >-
                Shoppers may see the wrong lists, or products that were blocked earlier.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyotherdeployment

  - name: the switch is forgotten
    interval: 1m
    input_series:
      - {series: 'understudy_switched_off{instance="a", store="eu"}', values: 0x80}
      - {series: 'understudy_switched_off{instance="b", store="eu"}', values: 0x9 1x70}
    alert_rule_test:
      - {eval_time: 69m, alertname: UnderstudySwitchLeftOff, exp_alerts: []}
      - eval_time: 71m
        alertname: UnderstudySwitchLeftOff
        exp_alerts:
          - exp_labels: {severity: ticket, store: eu}
            exp_annotations:
              summary: "Store eu: the model has been switched off for over an hour."
              description: >-
                Shoppers see bestsellers or another fallback in place of personal recommendations.
                First run: understudy status
              runbook_url: /user/runbook.md#understudyswitchleftoff

  - name: a candidate is withdrawn
    interval: 1m
    input_series:
      - {series: 'understudy_rollout_rolled_back{instance="a", store="eu"}', values: 0x20}
      - {series: 'understudy_rollout_rolled_back{instance="b", store="eu"}', values: 0x9 1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: UnderstudyCandidateRolledBack, exp_alerts: []}
      - eval_time: 11m
        alertname: UnderstudyCandidateRolledBack
        exp_alerts:
          - exp_labels: {severity: ticket, store: eu}
            exp_annotations:
              summary: "Store eu: the candidate model was rolled back automatically."
              description: >-
                Shoppers see the current model's recommendations again.
                First run: understudy status
              runbook_url: /user/runbook.md#understudycandidaterolledback

  - name: a version is damaged
    interval: 1m
    input_series:
      - {series: 'understudy_model_load_failures{instance="a"}', values: 0x25}
      - {series: 'understudy_model_load_failures{instance="b"}', values: 0x9 1x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: UnderstudyModelLoadFailed, exp_alerts: []}
      - eval_time: 16m
        alertname: UnderstudyModelLoadFailed
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: "Any store: a model server cannot load the live model."
              description: >-
                Shoppers of that store see an earlier model's recommendations, or the fallback if there is
                none.
                First run: understudy model history MODEL_FOLDER
              runbook_url: /user/runbook.md#understudymodelloadfailed

  - name: training has stopped
    interval: 1m
    input_series:
      - {series: 'understudy_model_trained_timestamp_seconds{store="eu"}', values: -690000x60}
    alert_rule_test:
      - {eval_time: 19m, alertname: UnderstudyModelOld, exp_alerts: []}
      - eval_time: 40m
        alertname: UnderstudyModelOld
        exp_alerts:
          - exp_labels: {severity: ticket, store: eu}
            exp_annotations:
              summary: "Store eu: the model is over 8 days old."
              description: >-
                Shoppers see recommendations that miss new products and recent trends.
                First run: understudy status
              runbook_url: /user/runbook.md#understudymodelold
