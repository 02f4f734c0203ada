# For `promtool test rules`. Each alert fires for the instance "bad", and not for "good". A value is a minute.

rule_files: [../../configs/prometheus-alerts.yml]

tests:
  - name: TachoDown
    interval: 1m
    input_series:
      - {series: 'up{job="tacho", instance="bad"}', values: 1x10 0x20}
      - {series: 'up{job="tacho", instance="good"}', values: 1x19 0 1x10}
      - {series: 'up{job="other", instance="good"}', values: 0x30}
    promql_expr_test: &onlyBad
      - {expr: 'count by (instance) (ALERTS{alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: 'count by (instance) (ALERTS{alertstate="firing"})', eval_time: 30m, exp_samples: [{labels: '{instance="bad"}', value: 1}]}
      - {expr: 'count_over_time(ALERTS{alertstate="firing", instance="good"}[30m])', eval_time: 30m, exp_samples: []}

  - name: TachoRequestsFailing
    interval: 1m
    input_series:
      - {series: 'tacho_requests_total{instance="bad", model="m", outcome="ok"}', values: 0+90x30}
      - {series: 'tacho_requests_total{instance="bad", model="m", outcome="crashed"}', values: 0x10 10+10x20}
      - {series: 'tacho_requests_total{instance="good", model="m", outcome="ok"}', values: 0+90x30}
      - {series: 'tacho_requests_total{instance="good", model="m", outcome="invalid"}', values: 0+90x30}
      - {series: 'tacho_requests_total{instance="good", model="m", outcome="crashed"}', values: 0+1x30}
    promql_expr_test: *onlyBad

  - name: TachoEngineCrashed
    interval: 1m
    input_series:
      - {series: 'tacho_engine_restarts_total{instance="bad", model="m"}', values: 0x20 1x10}
      - {series: 'tacho_engine_restarts_total{instance="good", model="m"}', values: 3x20 0x10}
    promql_expr_test: *onlyBad

  - name: TachoLoadFailed
    interval: 1m
    input_series:
      - {series: 'tacho_model_loads_total{instance="bad", model="m", outcome="failed"}', values: 0x20 1x10}
      - {series: 'tacho_model_loaded{instance="bad", model="m"}', values: 0x30}
      - {series: 'tacho_model_loads_total{instance="good", model="m", outcome="failed"}', values: 0x20 1x10}
      - {series: 'tacho_model_loaded{instance="good", model="m"}', values: 0x20 1x10}
      - {series: 'tacho_model_loads_total{instance="good", model="idle", outcome="ok"}', values: 0x20 1x10}
      - {series: 'tacho_model_loaded{instance="good", model="idle"}', values: 0x30}
    promql_expr_test: *onlyBad

  # The counters never rise here: "bad" failed before its first scrape, and "good" did so long ago.
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="bad"}', values: _x20 1190x10}
      - {series: 'tacho_model_loads_total{instance="bad", model="m", outcome="failed"}', values: _x20 1x10}
      - {series: 'tacho_model_loaded{instance="bad", model="m"}', values: _x20 0x10}
      - {series: 'tacho_engine_restarts_total{instance="bad", model="m"}', values: _x20 1x10}
      - {series: 'tacho_history_dropped_total{instance="bad", kind="response"}', values: _x20 1x10}
      - {series: 'process_start_time_seconds{instance="good"}', values: 0x30}
      - {series: 'tacho_model_loads_total{instance="good", model="m", outcome="failed"}', values: 1x30}
      - {series: 'tacho_model_loaded{instance="good", model="m"}', values: 0x30}
      - {series: 'tacho_engine_restarts_total{instance="good", model="m"}', values: 1x30}
      - {series: 'tacho_history_dropped_total{instance="good", kind="response"}', values: 1x30}
    promql_expr_test:
      - {expr: 'count by (instance) (ALERTS{alertstate="firing"})', eval_time: 30m, exp_samples: [{labels: '{instance="bad"}', value: 3}]}

  - name: TachoSlowFirstToken
    interval: 1m
    input_series:
      - {series: 'tacho_request_first_token_seconds_bucket{instance="bad", model="m", le="10"}', values: 0+80x30}
      - {series: 'tacho_request_first_token_seconds_bucket{instance="bad", model="m", le="25"}', values: 0+100x30}
      - {series: 'tacho_request_first_token_seconds_bucket{instance="bad", model="m", le="+Inf"}', values: 0+100x30}
      - {series: 'tacho_request_first_token_seconds_bucket{instance="good", model="m", le="10"}', values: 0+95x30}
      - {series: 'tacho_request_first_token_seconds_bucket{instance="good", model="m", le="25"}', values: 0+100x30}
      - {series: 'tacho_request_first_token_seconds_bucket{instance="good", model="m", le="+Inf"}', values: 0+100x30}
    promql_expr_test: *onlyBad

  - name: TachoQueueNeverEmpty
    interval: 1m
    input_series:
      - {series: 'llamacpp:requests_deferred{instance="bad", model="m"}', values: 2x30}
      - {series: 'llamacpp:requests_deferred{instance="good", model="m"}', values: 50x10 0 50x10 0 50x10}
    promql_expr_test: *onlyBad

  - name: TachoModelsThrashing
    interval: 1m
    input_series:
      - {series: 'tacho_model_unloads_total{instance="bad", model="m", reason="evicted"}', values: 0x10 1+1x20}
      - {series: 'tacho_model_unloads_total{instance="good", model="m", reason="evicted"}', values: 0x10 2x20}
      - {series: 'tacho_model_unloads_total{instance="good", model="m", reason="ttl"}', values: 0+1x30}
    promql_expr_test: *onlyBad

  - name: TachoHistoryLosing
    interval: 1m
    input_series:
      - {series: 'tacho_history_dropped_total{instance="bad", kind="request"}', values: 0x20 1x10}
      - {series: 'tacho_history_dropped_total{instance="good", kind="request"}', values: 7x30}
    promql_expr_test: *onlyBad

  - name: TachoReloadFailed
    interval: 1m
    input_series:
      - {series: 'tacho_config_reload_failed{instance="bad"}', values: 0x10 1x20}
      - {series: 'tacho_config_reload_failed{instance="good"}', values: 0x10 1x2 0x20}
    promql_expr_test: *onlyBad
