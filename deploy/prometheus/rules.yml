# Expects the jobs `understudy-gateway` and `understudy-model`. Sums keep `namespace` and `store`,
# so that a busy deployment or store does not hide the failures of a quiet one.
#
# Each `runbook_url` starts with Prometheus's external label `runbook`, if it is set, and otherwise
# points at the copy that Prometheus serves. See docs/operations.md.
groups:
  - name: understudy-fallbacks
    rules:
      - record: understudy:fallbacks:rate5m
        expr: sum by (namespace, store, reason, source) (rate(understudy_fallbacks_total[5m]))
      - record: understudy:fallback_share:ratio5m
        expr: |
          understudy:fallbacks:rate5m
          / on (namespace, store) group_left sum by (namespace, store) (rate(understudy_requests_total[5m]))

      # A fallback is unhealthy unless its reason is a new shopper, an opt-out, the switch or the holdout.
      - record: understudy:unhealthy:increase5m
        expr: sum by (namespace, store) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off|held_out"}[5m]))
      - record: understudy:unhealthy:increase30m
        expr: sum by (namespace, store) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off|held_out"}[30m]))
      - record: understudy:unhealthy:increase1h
        expr: sum by (namespace, store) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off|held_out"}[1h]))
      - record: understudy:unhealthy:increase6h
        expr: sum by (namespace, store) (increase(understudy_fallbacks_total{reason!~"cold_start|opted_out|switched_off|held_out"}[6h]))

      # The unhealthy share of the widgets that needed the model. A cold start counts as a success,
      # because the model answered. Widgets that never needed the model are not counted.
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

      # Three conditions in one alert, so that an outage pages once for each store. The first catches a
      # total outage, which the second would take 9 minutes to see. The minimum counts keep a few
      # failures on a quiet night from paging.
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
            Store {{ or $labels.store "(unknown)" }}:
            {{ $value | humanizePercentage }} of widgets that need the model get a fallback
            {{- range printf "topk(1, sum by (reason) (understudy:fallbacks:rate5m{namespace=%q, store=%q, reason!~'cold_start|opted_out|switched_off|held_out'}) > 0)" $labels.namespace $labels.store | query }},
            mostly for {{ .Labels.reason }}{{ end }}.
          description: >-
            Shoppers see bestsellers or another fallback in place of personal recommendations.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyfallbackburn'
      - alert: UnderstudyFallbackSlowBurn
        expr: |
          understudy:unhealthy:ratio6h > 2 * scalar(understudy:error_budget:ratio)
          and understudy:unhealthy:ratio30m > 2 * scalar(understudy:error_budget:ratio)
          and understudy:unhealthy:increase6h >= 20
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: >-
            Store {{ or $labels.store "(unknown)" }}: the model has failed at over twice its error budget for
            hours.
          description: >-
            Some shoppers see bestsellers or another fallback in place of personal recommendations.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyfallbackslowburn'

  - name: understudy-answers
    rules:
      # Cold starts are left out of the share: they have no list, and many of them would hide the fault.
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
          summary: >-
            Store {{ or $labels.store "(unknown)" }}: over 5% of the model's lists end as
            {{ $labels.reason }}.
          description: >-
            Those shoppers see bestsellers or another fallback in place of personal recommendations.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudymodeloutputunusable'
      - alert: UnderstudyShoppersUnknown
        expr: |
          (sum by (namespace, store) (increase(understudy_widgets_total{shopper="signed_in", placement=~"for_you|buy_again", outcome="cold_start"}[1h])) >= 50)
          / sum by (namespace, store) (increase(understudy_widgets_total{shopper="signed_in", placement=~"for_you|buy_again", outcome=~"personal|cold_start"}[1h]))
          > 0.9
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: 'Store {{ or $labels.store "(unknown)" }}: the model knows almost no signed-in shopper.'
          description: >-
            Signed-in shoppers see the same bestsellers as new visitors.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyshoppersunknown'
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
          summary: 'Store {{ or $labels.store "(unknown)" }}: over 5% of widgets are empty.'
          description: "Shoppers see no products in those widgets. First run: understudy status"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyemptywidgets'
      - alert: UnderstudyCallsFailing
        expr: |
          (sum by (namespace, cause) (increase(understudy_errors_total[15m])) >= 10)
          > on (namespace) group_left () 0.01 * sum by (namespace) (increase(understudy_requests_total[15m]))
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Any store: calls to the gateway fail with {{ $labels.cause }}."
          description: >-
            Shoppers {{ if eq $labels.cause "events_not_stored" }}see recommendations that ignore their latest
            views and purchases{{ else if eq $labels.cause "products_not_stored" }}may see sold-out products
            and old prices{{ else }}get no widget from those calls{{ end }}.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudycallsfailing'

  - name: understudy-state
    rules:
      - alert: UnderstudyNoList
        expr: min by (namespace) (understudy_lists_held) == 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "All stores: a gateway has no bestseller list to fall back on."
          description: >-
            Shoppers who get no personal answer see new arrivals, curated picks or an empty widget.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudynolist'
      - alert: UnderstudyListStale
        expr: max by (namespace, store) (understudy_list_stale) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Store {{ $labels.store }}: the bestseller list is out of date."
          description: >-
            Shoppers see the old list, under a title that does not call it current.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyliststale'
      - alert: UnderstudyRefreshRefused
        expr: max by (namespace, store) (understudy_refresh_refused) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Store {{ $labels.store }}: the latest bestseller refresh was refused or failed."
          description: "Shoppers see the previous list, if there is one. First run: understudy status"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyrefreshrefused'
      - alert: UnderstudyJobFailed
        expr: max by (namespace, store, name) (understudy_job_failed) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Store {{ $labels.store }}: the latest {{ $labels.name }} job failed."
          description: >-
            Shoppers see recommendations from the previous
            {{ if eq $labels.name "train" }}model{{ else }}catalogue{{ end }}, if there is one.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyjobfailed'
      - alert: UnderstudyRedisUnreachable
        expr: min by (namespace) (understudy_redis_up) == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "All stores: a gateway cannot reach Redis."
          description: >-
            Shoppers still see recommendations, but new blocks, stock changes and lists do not take effect.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyredisunreachable'
      - alert: UnderstudyGatewayProblem
        expr: max by (namespace, what) (understudy_problem{what!~"redis|other_deployment"}) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "All stores: a gateway reports the problem {{ $labels.what }}."
          description: >-
            Shoppers {{ if eq $labels.what "no_floor" }}see no products from that gateway{{ else }}still see
            recommendations, which may miss recent changes{{ end }}.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudygatewayproblem'
      - alert: UnderstudyOtherDeployment
        expr: max by (namespace) (understudy_problem{what="other_deployment"}) == 1
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: "All stores: a gateway's state folder and Redis belong to different deployments."
          description: >-
            Shoppers may see the wrong lists, or products that were blocked earlier.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyotherdeployment'
      - alert: UnderstudySwitchLeftOff
        expr: max by (namespace, store) (understudy_switched_off) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "Store {{ $labels.store }}: the model has been switched off for over an hour."
          description: >-
            Shoppers see bestsellers or another fallback in place of personal recommendations.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyswitchleftoff'
      - alert: UnderstudyCandidateRolledBack
        expr: max by (namespace, store) (understudy_rollout_rolled_back) == 1
        labels: {severity: ticket}
        annotations:
          summary: "Store {{ $labels.store }}: the candidate model was rolled back automatically."
          description: "Shoppers see the current model's recommendations again. First run: understudy status"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudycandidaterolledback'
      - alert: UnderstudyModelOld
        expr: time() - min by (namespace, store) (understudy_model_trained_timestamp_seconds) > 8 * 86400
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Store {{ $labels.store }}: the model is over 8 days old."
          description: >-
            Shoppers see recommendations that miss new products and recent trends.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudymodelold'
      - alert: UnderstudyModelLoadFailed
        expr: max by (namespace) (understudy_model_load_failures) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Any store: a model server cannot load the live model."
          description: >-
            Shoppers of that store see an earlier model's recommendations, or the fallback if there is none.
            First run: understudy model history MODEL_FOLDER
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudymodelloadfailed'

  - name: understudy-silent-faults
    rules:
      - alert: UnderstudyUnmatchedRequests
        expr: sum by (namespace, store, what) (increase(understudy_unmatched_widgets_total[15m])) >= 10
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: >-
            Store {{ or $labels.store "(unknown)" }}: requests ask for a {{ $labels.what }} that is not in the
            published data.
          description: "Shoppers see no products in those widgets. First run: understudy status"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyunmatchedrequests'
      - alert: UnderstudyTrafficGone
        expr: |
          sum by (namespace, store) (increase(understudy_requests_total[15m])) == 0
          and sum by (namespace, store) (increase(understudy_requests_total[6h] offset 15m)) >= 2400
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: >-
            Store {{ or $labels.store "(unknown)" }}: no widget was requested in 15 minutes, after 6 busy
            hours.
          description: "Shoppers may see no recommendations at all. First run: understudy status"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudytrafficgone'
      - alert: UnderstudyTokensRefused
        expr: sum by (namespace, job) (increase(understudy_tokens_refused_total[15m])) >= 10
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Any store: {{ $labels.job }} refuses calls with a missing or wrong token."
          description: >-
            Shoppers get {{ if eq $labels.job "understudy-model" }}the fallback{{ else }}no widget{{ end }}
            from those calls.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudytokensrefused'
      - alert: UnderstudyWorkerReplaced
        expr: sum by (namespace, job, cause) (increase(understudy_workers_replaced_total[30m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "All stores: a worker of {{ $labels.job }} was replaced ({{ $labels.cause }})."
          description: >-
            Shoppers whose calls were on that worker got the fallback or no widget.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyworkerreplaced'
      - alert: UnderstudyRedisRefilled
        expr: sum by (namespace) (increase(understudy_redis_refills_total[30m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "All stores: Redis lost data, and a gateway restored its own copy."
          description: >-
            Shoppers see the same lists as before, but their earlier browsing is forgotten.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudyredisrefilled'
      - alert: UnderstudyPollStuck
        expr: max by (namespace) (understudy_poll_age_seconds) > 30
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "All stores: a gateway has stopped reading Redis and its settings file."
          description: >-
            Shoppers may see products that are now blocked or out of stock.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudypollstuck'
      - alert: UnderstudyPurchasesDropped
        expr: sum by (namespace, store) (increase(understudy_event_calls_dropped_total{kind="purchases"}[1h])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: >-
            Store {{ or $labels.store "(unknown)" }}: purchase events are dropped early, because its share of
            Redis is full.
          description: >-
            Shoppers may see recommendations that ignore recent purchases.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudypurchasesdropped'

  - name: understudy-targets
    rules:
      # A target that service discovery drops has no `up` series, so these look at the last 6 hours.
      - alert: UnderstudyGatewayMissing
        expr: |
          (
            group by (namespace, job) (last_over_time(up{job="understudy-gateway"}[6h]))
            unless group by (namespace, job) (up{job="understudy-gateway"} == 1)
          ) or on (job) absent(up{job="understudy-gateway"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "All stores: Prometheus can scrape no gateway."
          description: >-
            Shoppers see no recommendations, unless only the scraping is broken.
            First run: understudy recommend
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudygatewaymissing'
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
          summary: >-
            All stores: Prometheus cannot scrape {{ or $labels.instance "any server" }} of {{ $labels.job }}.
          description: >-
            Shoppers notice nothing while another replica answers. With no model server they see the fallback.
            First run: understudy status
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}#understudytargetmissing'
