{{/* Short enough for the longest suffix, which is a Job's with its hash and a pod's index. */}}
{{- define "icdserve.name" -}}
{{- $release := ternary .Release.Name (printf "%s-icdserve" .Release.Name) (contains "icdserve" .Release.Name) -}}
{{- $name := .Values.fullnameOverride | default $release -}}
{{- if gt (len $name) 36 -}}
{{- printf "%s-%s" (trunc 29 $name) (sha256sum $name | trunc 6) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end }}

{{- define "icdserve.gatewayHost" -}}
{{ include "icdserve.name" . }}-headless.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "icdserve.tritonHost" -}}
{{ include "icdserve.name" . }}-triton.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "icdserve.keysSecret" -}}
{{ .Values.auth.secretName | default (printf "%s-keys" (include "icdserve.name" .)) }}
{{- end }}

{{/* Takes (list $ COMPONENT), as the next one does. */}}
{{- define "icdserve.selector" -}}
app.kubernetes.io/name: icdserve
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "icdserve.labels" -}}
{{- $ := first . -}}
{{ include "icdserve.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version }}
{{- end }}

{{/* Takes (list $ COMPONENT SUFFIX). */}}
{{- define "icdserve.metadata" -}}
{{- $ := first . -}}
name: {{ include "icdserve.name" $ }}{{ with last . }}-{{ . }}{{ end }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "icdserve.labels" (initial .) | nindent 2 }}
{{- end }}

{{/* The components that are Deployments, joined by spaces. */}}
{{- define "icdserve.servers" -}}
gateway{{ if .Values.triton.enabled }} triton{{ end }}
{{- end }}

{{/* A value as a command line takes it. Helm alone would write 1000000 as 1e+06. */}}
{{- define "icdserve.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* A map as flags: true gives the bare flag, false none, and a list repeats it. */}}
{{- define "icdserve.flags" -}}
{{- range $name, $value := . }}
{{- if kindIs "bool" $value }}
{{- if $value }}
- {{ printf "--%s" $name | quote }}
{{- end }}
{{- else }}
{{- range kindIs "slice" $value | ternary $value (list $value) }}
- {{ printf "--%s=%s" $name (include "icdserve.text" .) | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
