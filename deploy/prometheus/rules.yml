# Expects the jobs `understudy-gateway` and `understudy-model`. Sums keep `namespace`, so that
# deployments which share a Prometheus do not dilute each other.
groups:
  - name: understudy-fallbacks
    rules:
      - record: understudy:fallbacks:rate5m
        expr: sum by (namespace, reason, source) (rate(understudy_fallbacks_total[5m]))
      - record: understudy:fallback_share:ratio5m
        expr: |
          understudy:fallbacks:rate5m
          / on (namespace) group_left sum by (namespace) (rate(understudy_requests_total[5m]))

      # Unhealthy: every reason but those that somebody chose or that nobody can help.
      - record: understudy:unhealthy:increase5m
        expr: sum by (namespace) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off"}[5m]))
      - record: understudy:unhealthy:increase30m
        expr: sum by (namespace) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off"}[30m]))
      - record: understudy:unhealthy:increase1h
        expr: sum by (namespace) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off"}[1h]))
      - record: understudy:unhealthy:increase6h
        expr: sum by (namespace) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off"}[6h]))

      # They are set against the model's sound answers. Its "I don't know this shopper" is one,
      # since that call could have failed too. Widgets that never needed it are on neither side.
      - record: understudy:unhealthy:ratio5m
        expr: |
          understudy:unhealthy:increase5m / (understudy:unhealthy:increase5m
          + sum by (namespace) (increase(understudy_widgets_total{outcome=~"personal|cold_start"}[5m])))
      - record: understudy:unhealthy:ratio30m
        expr: |
          understudy:unhealthy:increase30m / (understudy:unhealthy:increase30m
          + sum by (namespace) (increase(understudy_widgets_total{outcome=~"personal|cold_start"}[30m])))
      - record: understudy:unhealthy:ratio1h
        expr: |
          understudy:unhealthy:increase1h / (understudy:unhealthy:increase1h
          + sum by (namespace) (increase(understudy_widgets_total{outcome=~"personal|cold_start"}[1h])))
      - record: understudy:unhealthy:ratio6h
        expr: |
          understudy:unhealthy:increase6h / (understudy:unhealthy:increase6h
          + sum by (namespace) (increase(understudy_widgets_total{outcome=~"personal|cold_start"}[6h])))

      - record: understudy:error_budget:ratio
        expr: vector(0.01) # The objective is 99%. Change it here.

      # One alert, so that one outage is one page. The first line is there because a total outage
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
            {{- range printf "topk(1, sum by (reason) (understudy:fallbacks:rate5m{namespace=%q, reason!~'cold_start|opted_out|switched_off'}) > 0)" $labels.namespace | query }},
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
        expr: sum by (namespace, reason) (increase(understudy_fallbacks_total{reason=~"empty_output|rejected"}[30m]))
      - alert: UnderstudyModelOutputUnusable
        expr: |
          (understudy:unusable_output:increase30m >= 20) / on (namespace) group_left () (
            sum by (namespace) (understudy:unusable_output:increase30m)
            + sum by (namespace) (increase(understudy_widgets_total{outcome="personal"}[30m]))
          ) > 0.05
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Over 5% of the model's lists end as {{ $labels.reason }}.
          runbook: docs/runbook.md#understudymodeloutputunusable
      - alert: UnderstudyShoppersUnknown
        expr: |
          (sum by (namespace) (increase(understudy_widgets_total{shopper="signed_in", placement!="related", outcome="cold_start"}[1h])) >= 50)
          / sum by (namespace) (increase(understudy_widgets_total{shopper="signed_in", placement!="related", outcome=~"personal|cold_start"}[1h]))
          > 0.9
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: The model knows almost no signed-in shopper.
          runbook: docs/runbook.md#understudyshoppersunknown
      - alert: UnderstudyEmptyWidgets
        expr: |
          (sum by (namespace) (increase(understudy_requests_total{source="presentation_fallback"}[15m])) >= 10)
          / sum by (namespace) (increase(understudy_requests_total[15m])) > 0.05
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
      - alert: UnderstudyRedisUnreachable
        expr: min by (namespace) (understudy_redis_up) == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A gateway cannot reach Redis, so new blocks and lists do not reach it.
          runbook: docs/runbook.md#understudyredisunreachable
      - alert: UnderstudyGatewayProblem
        expr: max by (namespace, what) (understudy_problem{what!="redis"}) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A gateway reports the problem {{ $labels.what }}.
          runbook: docs/runbook.md#understudygatewayproblem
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
