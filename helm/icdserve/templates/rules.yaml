{{- if .Values.monitoring.enabled }}
{{- $name := include "icdserve.name" . }}
{{- $gateway := printf "namespace=%q, job=\"%s-gateway\"" .Release.Namespace $name }}
{{- $triton := printf "namespace=%q, job=\"%s-triton\"" .Release.Namespace $name }}
{{- $budget := .Values.monitoring.errorBudget }}
{{- $runbook := .Values.monitoring.runbookUrl }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "icdserve.metadata" (list . "gateway" "") | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: {{ $name }}.records
      rules:
        {{- range list "5m" "30m" "1h" "6h" }}
        - record: job:icdserve_errors:ratio_rate{{ . }}
          expr: |
            sum by (namespace, job) (rate(icdserve_requests_total{ {{- $gateway }}, status=~"UNAVAILABLE|DEADLINE_EXCEEDED|INTERNAL"}[{{ . }}]))
            / sum by (namespace, job) (rate(icdserve_requests_total{ {{- $gateway }}}[{{ . }}]))
        {{- end }}
        {{- range list "1h" "1d" }}
        - record: model:icdserve_unknown_tokens:ratio_rate{{ . }}
          expr: |
            sum by (namespace, job, model) (rate(icdserve_unknown_tokens_total{ {{- $gateway }}}[{{ . }}]))
            / sum by (namespace, job, model) (rate(icdserve_note_tokens_sum{ {{- $gateway }}}[{{ . }}]))
        - record: model:icdserve_note_codes:mean{{ . }}
          expr: |
            sum by (namespace, job, model) (rate(icdserve_note_codes_sum{ {{- $gateway }}}[{{ . }}]))
            / sum by (namespace, job, model) (rate(icdserve_note_codes_count{ {{- $gateway }}}[{{ . }}]))
        {{- end }}
        {{- if .Values.triton.enabled }}
        # An idle pod counts as 0, so that the autoscaler can scale down.
        - record: pod:icdserve_triton_queue_milliseconds:mean1m
          expr: |
            sum by (namespace, job, pod) (rate(nv_inference_queue_duration_us{ {{- $triton }}}[1m])) / 1000
            / clamp_min(sum by (namespace, job, pod) (rate(nv_inference_request_success{ {{- $triton }}}[1m])), 0.001)
        {{- end }}
    - name: {{ $name }}.alerts
      rules:
        - alert: IcdserveGatewayDown
          expr: |
            absent(up{ {{- $gateway }}} == 1)
          for: 2m
          labels: {severity: critical, namespace: {{ quote .Release.Namespace }}, job: {{ $name }}-gateway}
          annotations:
            summary: Prometheus cannot scrape any gateway.
            runbook_url: {{ $runbook }}#icdservegatewaydown
        {{- range list (list "Fast" 14.4 "1h" "5m" "critical") (list "Slow" 6 "6h" "30m" "warning") }}
        - alert: IcdserveErrorBudget{{ first . }}Burn
          expr: |
            job:icdserve_errors:ratio_rate{{ index . 2 }}{ {{- $gateway }}} > {{ index . 1 }} * {{ $budget }}
            and job:icdserve_errors:ratio_rate{{ index . 3 }}{ {{- $gateway }}} > {{ index . 1 }} * {{ $budget }}
          for: 2m
          labels: {severity: {{ last . }}}
          annotations:
            summary: Calls fail at over {{ index . 1 }} times the rate that the error budget allows.
            runbook_url: {{ $runbook }}#icdserveerrorbudget{{ first . | lower }}burn
        {{- end }}
        - alert: IcdserveSlowNotes
          expr: |
            histogram_quantile(0.99, sum by (namespace, job, le) (
              rate(icdserve_request_duration_seconds_bucket{ {{- $gateway }}, method="Code"}[5m])
            )) > {{ .Values.monitoring.p99Milliseconds }} / 1000
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The p99 of single notes is over {{ .Values.monitoring.p99Milliseconds }} ms.
            runbook_url: {{ $runbook }}#icdserveslownotes
        - alert: IcdserveShedding
          expr: |
            sum by (namespace, job) (rate(icdserve_requests_total{ {{- $gateway }}, status="RESOURCE_EXHAUSTED"}[5m]))
            / sum by (namespace, job) (rate(icdserve_requests_total{ {{- $gateway }}}[5m])) > 0.01
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Over 1% of calls are rejected for overload.
            runbook_url: {{ $runbook }}#icdserveshedding
        {{- if .Values.triton.enabled }}
        - alert: IcdserveTritonDown
          expr: |
            max by (namespace, job) (icdserve_triton_replicas{ {{- $gateway }}, state="up"}) == 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: No gateway can reach any Triton replica.
            runbook_url: {{ $runbook }}#icdservetritondown
        {{- end }}
        - alert: IcdserveModelUnready
          expr: |
            max by (namespace, job, model) (icdserve_model_ready{ {{- $gateway }}}) == 0
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: No gateway can serve this model.
            runbook_url: {{ $runbook }}#icdservemodelunready
        - alert: IcdserveVersionMismatch
          expr: |
            sum by (namespace, job, model) (rate(icdserve_version_mismatches_total{ {{- $gateway }}}[5m])) > 0
            or min by (namespace, job, model) (icdserve_model_version{ {{- $gateway }}})
              != max by (namespace, job, model) (icdserve_model_wanted_version{ {{- $gateway }}})
          {{- /* A rollout may take this long. */}}
          for: {{ add 900 (.Values.triton.enabled | ternary .Values.triton.startupSeconds 0) }}s
          labels: {severity: warning}
          annotations:
            summary: The pods do not all hold the same version of this model.
            runbook_url: {{ $runbook }}#icdserveversionmismatch
        - alert: IcdserveWorkersDying
          expr: |
            sum by (namespace, job) (increase(icdserve_restarts_total{ {{- $gateway }}}[15m])) > 2
          labels: {severity: warning}
          annotations:
            summary: Gateway workers keep dying.
            runbook_url: {{ $runbook }}#icdserveworkersdying
        {{- $enough := printf "and sum by (namespace, job, model) (increase(icdserve_note_codes_count{%s}[1h])) > 100" $gateway }}
        - alert: IcdserveVocabularyDrift
          expr: |
            model:icdserve_unknown_tokens:ratio_rate1h{ {{- $gateway }}}
              - model:icdserve_unknown_tokens:ratio_rate1d{ {{- $gateway }}} offset 1d > 0.1
            {{ $enough }}
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The fraction of unknown tokens is 10 points higher than a day before.
            runbook_url: {{ $runbook }}#icdservevocabularydrift
        - alert: IcdserveCodeDrift
          expr: |
            abs(log2(
              model:icdserve_note_codes:mean1h{ {{- $gateway }}}
              / model:icdserve_note_codes:mean1d{ {{- $gateway }}} offset 1d
            )) > 1
            {{ $enough }}
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Notes get under half, or over twice, as many codes as a day before.
            runbook_url: {{ $runbook }}#icdservecodedrift
{{- end }}
