# The dashboard, three panels a row. Queries are keyed by their legends. GATEWAY and TRITON stand
# for the release's label matchers, and WINDOW for Grafana's rate interval.
- title: Notes a second
  queries:
    "{{model}} {{outcome}}": sum by (model, outcome) (rate(icdserve_notes_total{GATEWAY}[WINDOW]))
- title: Latency of single notes
  unit: s
  queries:
    p50: histogram_quantile(0.5, sum by (le) (rate(icdserve_request_duration_seconds_bucket{GATEWAY, method="Code"}[WINDOW])))
    p99: histogram_quantile(0.99, sum by (le) (rate(icdserve_request_duration_seconds_bucket{GATEWAY, method="Code"}[WINDOW])))
- title: Server errors, as a share of calls
  unit: percentunit
  queries:
    5 minutes: job:icdserve_errors:ratio_rate5m{GATEWAY}
    1 hour: job:icdserve_errors:ratio_rate1h{GATEWAY}

- title: Calls by status
  unit: reqps
  queries:
    "{{status}}": sum by (status) (rate(icdserve_requests_total{GATEWAY}[WINDOW]))
- title: A single note's mean time by stage
  unit: s
  stacked: true
  queries:
    "{{stage}}": >-
      sum by (stage) (rate(icdserve_stage_duration_seconds_sum{GATEWAY, lane="interactive"}[WINDOW]))
      / sum by (stage) (rate(icdserve_stage_duration_seconds_count{GATEWAY, lane="interactive"}[WINDOW]))
- title: Notes a second by pod
  stacked: true
  queries:
    "{{pod}}": sum by (pod) (rate(icdserve_notes_total{GATEWAY}[WINDOW]))

- title: Tokens waiting or being coded
  queries:
    "{{lane}}": sum by (lane) (icdserve_admitted_tokens{GATEWAY})
- title: Calls shed
  unit: reqps
  queries:
    "{{lane}}": sum by (lane) (rate(icdserve_shed_total{GATEWAY}[WINDOW]))
- title: Gateways
  queries:
    up: sum(up{GATEWAY})
    "ready with {{model}}": sum by (model) (icdserve_model_ready{GATEWAY})
    workers replaced in 15 minutes: sum(increase(icdserve_restarts_total{GATEWAY}[15m]))

- title: Model versions
  queries:
    "{{model}} oldest": min by (model) (icdserve_model_version{GATEWAY})
    "{{model}} newest": max by (model) (icdserve_model_version{GATEWAY})
- title: Unknown tokens
  unit: percentunit
  queries:
    "{{model}}": model:icdserve_unknown_tokens:ratio_rate1h{GATEWAY}
- title: Codes a note
  queries:
    "{{model}}": model:icdserve_note_codes:mean1h{GATEWAY}

- title: Triton replicas, as the worst-off gateway sees them
  triton: true
  queries:
    up: min(icdserve_triton_replicas{GATEWAY, state="up"})
    down: max(icdserve_triton_replicas{GATEWAY, state="down"})
- title: Triton's mean time for a request
  triton: true
  unit: ms
  queries:
    "queued on {{pod}}": pod:icdserve_triton_queue_milliseconds:mean1m{TRITON}
    running: >-
      sum(rate(nv_inference_compute_infer_duration_us{TRITON}[WINDOW])) / 1000
      / sum(rate(nv_inference_request_success{TRITON}[WINDOW]))
- title: Windows in a Triton batch
  triton: true
  queries:
    "{{model}}": >-
      sum by (model) (rate(nv_inference_count{TRITON}[WINDOW]))
      / sum by (model) (rate(nv_inference_exec_count{TRITON}[WINDOW]))
