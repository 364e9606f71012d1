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
              summary: A gateway has no bestseller list to fall back on.
              runbook: docs/runbook.md#understudynolist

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
              summary: The list of store eu is past its age limit.
              runbook: docs/runbook.md#understudyliststale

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
              summary: The latest refresh of store eu was refused.
              runbook: docs/runbook.md#understudyrefreshrefused

  - name: training fails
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
              summary: The latest train job of store eu failed.
              runbook: docs/runbook.md#understudyjobfailed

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
              summary: A gateway cannot reach Redis, so new blocks and lists do not reach it.
              runbook: docs/runbook.md#understudyredisunreachable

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
              summary: A gateway reports the problem state_folder.
              runbook: docs/runbook.md#understudygatewayproblem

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
              summary: A gateway's state folder and Redis belong to different deployments.
              runbook: docs/runbook.md#understudyotherdeployment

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
              summary: The model has been switched off in store eu for over an hour.
              runbook: docs/runbook.md#understudyswitchleftoff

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
              summary: The candidate model of store eu was rolled back automatically.
              runbook: docs/runbook.md#understudycandidaterolledback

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
              summary: A model server cannot load the live version.
              runbook: docs/runbook.md#understudymodelloadfailed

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
              summary: The model of store eu is over 8 days old.
              runbook: docs/runbook.md#understudymodelold
