# Expects the jobs `understudy-gateway` and `understudy-model`. Sums keep `namespace` and `store`,
# so that deployments which share a Prometheus, and stores, do not dilute each other.
groups:
  - name: understudy-fallbacks
    rules:
      - record: understudy:fallbacks:rate5m
        expr: sum by (namespace, store, reason, source) (rate(understudy_fallbacks_total[5m]))
      - record: understudy:fallback_share:ratio5m
        expr: |
          understudy:fallbacks:rate5m
          / on (namespace, store) group_left sum by (namespace, store) (rate(understudy_requests_total[5m]))

      # Unhealthy: every reason but those that somebody chose or that nobody can help.
      - record: understudy:unhealthy:increase5m
        expr: sum by (namespace, store) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off|held_out"}[5m]))
      - record: understudy:unhealthy:increase30m
        expr: sum by (namespace, store) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off|held_out"}[30m]))
      - record: understudy:unhealthy:increase1h
        expr: sum by (namespace, store) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off|held_out"}[1h]))
      - record: understudy:unhealthy:increase6h
        expr: sum by (namespace, store) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off|held_out"}[6h]))

      # They are set against the model's sound answers. Its "I don't know this shopper" is one,
      # since that call could have failed too. Widgets that never needed it are on neither side.
      - record: understudy:unhealthy:ratio5m
        expr: |
          understudy:unhealthy:increase5m / (understudy:unhealthy:increase5m
          + sum by (namespace, store) (increase(understudy_widgets_total{outcome=~"personal|cold_start"}[5m])))
      - record: understudy:unhealthy:ratio30m
        expr: |
          understudy:unhealthy:increase30m / (understudy:unhealthy:increase30m
          + sum by (namespace, store) (increase(understudy_widgets_total{outcome=~"personal|cold_start"}[30m])))
      - record: understudy:unhealthy:ratio1h
        expr: |
          understudy:unhealthy:increase1h / (understudy:unhealthy:increase1h
          + sum by (namespace, store) (increase(understudy_widgets_total{outcome=~"personal|cold_start"}[1h])))
      - record: understudy:unhealthy:ratio6h
        expr: |
          understudy:unhealthy:increase6h / (understudy:unhealthy:increase6h
          + sum by (namespace, store) (increase(understudy_widgets_total{outcome=~"personal|cold_start"}[6h])))

      - record: understudy:error_budget:ratio
        expr: vector(0.01) # The objective is 99%. Change it here.

      # One alert, so that one outage is one page for each store. The first line is there because a total outage
      # needs 9 minutes to burn 14.4 budgets of an hour. The counts keep a quiet night quiet.
      - alert: UnderstudyFallbackBurn
        expr: |
          (understudy:unhealthy:ratio5m > 0.5 and understudy:unhealthy:increase5m >= 10)
          or (
            understudy:unhealthy:ratio5m > 14.4 * scalar(understudy:error_budget:ratio)
            and understudy:unhealthy:ratio1h > 14.4 * scalar(understudy:error_budget:ratio)
            and understudy:unhealthy:increase1h >= 20
          ) or (
            understudy:unhealthy:ratio30m > 6 * scalar(understudy:error_budget:ratio)
            and understudy:unhealthy:ratio6h > 6 * scalar(understudy:error_budget:ratio)
            and understudy:unhealthy:increase6h >= 50
          )
        for: 1m
        labels: {severity: page}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of widgets that need the model get a fallback
            {{- range printf "topk(1, sum by (reason) (understudy:fallbacks:rate5m{namespace=%q, store=%q, reason!~'cold_start|opted_out|switched_off|held_out'}) > 0)" $labels.namespace $labels.store | query }},
            mostly for {{ .Labels.reason }}{{ end }}.
          runbook: docs/runbook.md#understudyfallbackburn
      - alert: UnderstudyFallbackSlowBurn
        expr: |
          understudy:unhealthy:ratio6h > 2 * scalar(understudy:error_budget:ratio)
          and understudy:unhealthy:ratio30m > 2 * scalar(understudy:error_budget:ratio)
          and understudy:unhealthy:increase6h >= 20
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Unhealthy fallbacks have been over twice their budget for hours.
          runbook: docs/runbook.md#understudyfallbackslowburn

  - name: understudy-answers
    rules:
      # Without cold starts, which could not have gone wrong in this way and would hide it.
      - record: understudy:unusable_output:increase30m
        expr: sum by (namespace, store, reason) (increase(understudy_fallbacks_total{reason=~"empty_output|rejected"}[30m]))
      - alert: UnderstudyModelOutputUnusable
        expr: |
          (understudy:unusable_output:increase30m >= 20) / on (namespace, store) group_left () (
            sum by (namespace, store) (understudy:unusable_output:increase30m)
            + sum by (namespace, store) (increase(understudy_widgets_total{outcome="personal"}[30m]))
          ) > 0.05
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Over 5% of the model's lists end as {{ $labels.reason }}.
          runbook: docs/runbook.md#understudymodeloutputunusable
      - alert: UnderstudyShoppersUnknown
        expr: |
          (sum by (namespace, store) (increase(understudy_widgets_total{shopper="signed_in", placement=~"for_you|buy_again", outcome="cold_start"}[1h])) >= 50)
          / sum by (namespace, store) (increase(understudy_widgets_total{shopper="signed_in", placement=~"for_you|buy_again", outcome=~"personal|cold_start"}[1h]))
          > 0.9
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: The model knows almost no signed-in shopper.
          runbook: docs/runbook.md#understudyshoppersunknown
      # A widget that is hidden only so that a page shows no list twice is no fault.
      - record: understudy:hidden_repeats:increase15m
        expr: sum by (namespace, store) (increase(understudy_hidden_repeats_total[15m]))
      - alert: UnderstudyEmptyWidgets
        expr: |
          (
            sum by (namespace, store) (increase(understudy_requests_total{source="presentation_fallback"}[15m]))
            - (understudy:hidden_repeats:increase15m or 0 * sum by (namespace, store) (understudy_requests_total))
            >= 10
          )
          / sum by (namespace, store) (increase(understudy_requests_total[15m])) > 0.05
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Over 5% of widgets are empty.
          runbook: docs/runbook.md#understudyemptywidgets
      - alert: UnderstudyCallsFailing
        expr: |
          (sum by (namespace, cause) (increase(understudy_errors_total[15m])) >= 10)
          > on (namespace) group_left () 0.01 * sum by (namespace) (increase(understudy_requests_total[15m]))
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Calls are failing with {{ $labels.cause }}.
          runbook: docs/runbook.md#understudycallsfailing

  - name: understudy-state
    rules:
      - alert: UnderstudyNoList
        expr: min by (namespace) (understudy_lists_held) == 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: A gateway has no bestseller list to fall back on.
          runbook: docs/runbook.md#understudynolist
      - alert: UnderstudyListStale
        expr: max by (namespace, store) (understudy_list_stale) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The list of store {{ $labels.store }} is past its age limit.
          runbook: docs/runbook.md#understudyliststale
      - alert: UnderstudyRefreshRefused
        expr: max by (namespace, store) (understudy_refresh_refused) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The latest refresh of store {{ $labels.store }} was refused.
          runbook: docs/runbook.md#understudyrefreshrefused
      - alert: UnderstudyJobFailed
        expr: max by (namespace, store, name) (understudy_job_failed) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The latest {{ $labels.name }} job of store {{ $labels.store }} failed.
          runbook: docs/runbook.md#understudyjobfailed
      - alert: UnderstudyRedisUnreachable
        expr: min by (namespace) (understudy_redis_up) == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A gateway cannot reach Redis, so new blocks and lists do not reach it.
          runbook: docs/runbook.md#understudyredisunreachable
      - alert: UnderstudyGatewayProblem
        expr: max by (namespace, what) (understudy_problem{what!~"redis|other_deployment"}) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A gateway reports the problem {{ $labels.what }}.
          runbook: docs/runbook.md#understudygatewayproblem
      - alert: UnderstudyOtherDeployment
        expr: max by (namespace) (understudy_problem{what="other_deployment"}) == 1
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: A gateway's state folder and Redis belong to different deployments.
          runbook: docs/runbook.md#understudyotherdeployment
      - alert: UnderstudySwitchLeftOff
        expr: max by (namespace, store) (understudy_switched_off) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: The model has been switched off in store {{ $labels.store }} for over an hour.
          runbook: docs/runbook.md#understudyswitchleftoff
      - alert: UnderstudyCandidateRolledBack
        expr: max by (namespace, store) (understudy_rollout_rolled_back) == 1
        labels: {severity: ticket}
        annotations:
          summary: The candidate model of store {{ $labels.store }} was rolled back automatically.
          runbook: docs/runbook.md#understudycandidaterolledback
      - alert: UnderstudyModelOld
        expr: time() - min by (namespace, store) (understudy_model_trained_timestamp_seconds) > 8 * 86400
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The model of store {{ $labels.store }} is over 8 days old.
          runbook: docs/runbook.md#understudymodelold
      - alert: UnderstudyModelLoadFailed
        expr: max by (namespace) (understudy_model_load_failures) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A model server cannot load the live version.
          runbook: docs/runbook.md#understudymodelloadfailed

  - name: understudy-silent-faults
    rules:
      - alert: UnderstudyUnmatchedRequests
        expr: sum by (namespace, store, what) (increase(understudy_unmatched_widgets_total[15m])) >= 10
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Requests name a {{ $labels.what }} that nothing published has."
          runbook: docs/runbook.md#understudyunmatchedrequests
      - alert: UnderstudyTrafficGone
        expr: |
          sum by (namespace, store) (increase(understudy_requests_total[15m])) == 0
          and sum by (namespace, store) (increase(understudy_requests_total[6h] offset 15m)) >= 2400
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "A store that was busy has asked for no widget in 15 minutes."
          runbook: docs/runbook.md#understudytrafficgone
      - alert: UnderstudyTokensRefused
        expr: sum by (namespace, job) (increase(understudy_tokens_refused_total[15m])) >= 10
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Calls are refused for their token."
          runbook: docs/runbook.md#understudytokensrefused
      - alert: UnderstudyWorkerReplaced
        expr: sum by (namespace, job, cause) (increase(understudy_workers_replaced_total[30m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "A worker was replaced: {{ $labels.cause }}."
          runbook: docs/runbook.md#understudyworkerreplaced
      - alert: UnderstudyRedisRefilled
        expr: sum by (namespace) (increase(understudy_redis_refills_total[30m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Redis lost data, and a gateway put its own copy back.
          runbook: docs/runbook.md#understudyredisrefilled
      - alert: UnderstudyPollStuck
        expr: max by (namespace) (understudy_poll_age_seconds) > 30
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "A gateway has stopped following Redis and its settings, so blocks do not reach it."
          runbook: docs/runbook.md#understudypollstuck
      - alert: UnderstudyPurchasesDropped
        expr: sum by (namespace, store) (increase(understudy_event_calls_dropped_total{kind="purchases"}[1h])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Purchase events are dropped early, since the store's part of Redis is full."
          runbook: docs/runbook.md#understudypurchasesdropped

  - name: understudy-targets
    rules:
      # A target that service discovery drops has no `up` at all, hence the look back.
      - alert: UnderstudyGatewayMissing
        expr: |
          (
            group by (namespace, job) (last_over_time(up{job="understudy-gateway"}[6h]))
            unless group by (namespace, job) (up{job="understudy-gateway"} == 1)
          ) or on (job) absent(up{job="understudy-gateway"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No gateway can be scraped.
          runbook: docs/runbook.md#understudygatewaymissing
      - alert: UnderstudyTargetMissing
        expr: |
          up{job=~"understudy-(gateway|model)"} == 0
          or (
            group by (namespace, job) (last_over_time(up{job="understudy-model"}[6h]))
            unless group by (namespace, job) (up{job="understudy-model"})
          )
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A target of {{ $labels.job }} cannot be scraped.
          runbook: docs/runbook.md#understudytargetmissing
