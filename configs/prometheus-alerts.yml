# Alerts for Tacho. The thresholds suit people who wait for their replies: change them for batch work.

groups:
  - name: tacho
    rules:
      - alert: TachoDown
        expr: up{job="tacho"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the key."

      # Invalid and cancelled requests do not count as the server's failures.
      - alert: TachoRequestsFailing
        expr: >-
          sum by (instance, model) (rate(tacho_requests_total{outcome=~"internal|crashed|unavailable|overloaded"}[5m]))
          / sum by (instance, model) (rate(tacho_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the requests for {{ $labels.model }} fail."

      # increase() misses what happened before the first scrape, so in a server's first 15 minutes any count will do.
      - alert: TachoEngineCrashed
        expr: >-
          increase(tacho_engine_restarts_total[15m]) > 0
          or tacho_engine_restarts_total > 0 and on (instance) time() - process_start_time_seconds < 900
        labels: {severity: warning}
        annotations:
          summary: "The engine of {{ $labels.model }} crashed. The log has its last output."

      - alert: TachoLoadFailed
        expr: >-
          (increase(tacho_model_loads_total{outcome="failed"}[15m]) > 0
          or tacho_model_loads_total{outcome="failed"} > 0 and on (instance) time() - process_start_time_seconds < 900)
          and ignoring (outcome) tacho_model_loaded == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} did not load. /admin/models says why."

      - alert: TachoSlowFirstToken
        expr: histogram_quantile(0.9, sum by (instance, model, le) (rate(tacho_request_first_token_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the requests for {{ $labels.model }} wait over 10 s for a token."

      - alert: TachoQueueNeverEmpty
        expr: llamacpp:requests_deferred > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Requests have waited for {{ $labels.model }} throughout 15 minutes."

      - alert: TachoModelsThrashing
        expr: sum by (instance) (increase(tacho_model_unloads_total{reason="evicted"}[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Models keep evicting each other. Raise the memory budget or max_loaded."

      - alert: TachoHistoryLosing
        expr: >-
          increase(tacho_history_dropped_total[15m]) > 0
          or tacho_history_dropped_total > 0 and on (instance) time() - process_start_time_seconds < 900
        labels: {severity: warning}
        annotations:
          summary: "The history could not store a {{ $labels.kind }}. Is the disk full?"

      - alert: TachoReloadFailed
        expr: tacho_config_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An older config is in force. The log has the mistakes in the file."
