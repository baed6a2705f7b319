{{- if .Values.monitoring.enabled }}
{{- $name := include "icdserve.name" . }}
{{- $job := printf "namespace=%q, job=\"%s-%%s\"" .Release.Namespace $name }}
{{- $source := dict "type" "prometheus" "uid" "${source}" }}
{{- $panels := list }}
{{- range $place, $panel := .Files.Get "files/panels.yaml" | fromYamlArray }}
{{- if or $.Values.triton.enabled (not .triton) }}
{{- $targets := list }}
{{- range $legend, $query := .queries }}
{{- $query = $query | replace "GATEWAY" (printf $job "gateway") | replace "TRITON" (printf $job "triton") | replace "WINDOW" "$__rate_interval" }}
{{- $targets = append $targets (dict "refId" (printf "Q%d" (len $targets)) "expr" $query "legendFormat" $legend "datasource" $source) }}
{{- end }}
{{- $style := dict "fillOpacity" (.stacked | empty | ternary 0 40) "stacking" (dict "mode" (.stacked | empty | ternary "none" "normal")) }}
{{- $panels = append $panels (dict
  "id" (add1 $place) "type" "timeseries" "title" .title "datasource" $source "targets" $targets
  "gridPos" (dict "x" (mul 8 (mod $place 3)) "y" (mul 8 (div $place 3)) "w" 8 "h" 8)
  "fieldConfig" (dict "defaults" (dict "unit" (.unit | default "short") "min" 0 "custom" $style) "overrides" list)
) }}
{{- end }}
{{- end }}
{{- $dashboard := dict
  "uid" (printf "%s/%s" .Release.Namespace $name | sha256sum | trunc 16)
  "title" (printf "icdserve: %s/%s" .Release.Namespace .Release.Name)
  "tags" (list "icdserve") "schemaVersion" 39 "refresh" "30s" "graphTooltip" 1
  "time" (dict "from" "now-3h" "to" "now")
  "templating" (dict "list" (list (dict "name" "source" "label" "Prometheus" "type" "datasource" "query" "prometheus")))
  "panels" $panels
}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "icdserve.metadata" (list . "gateway" "dashboard") | nindent 2 }}
    {{- with .Values.monitoring.dashboardLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  {{ .Release.Namespace }}-{{ $name }}.json: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
