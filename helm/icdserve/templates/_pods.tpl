{{/* The fields common to every pod spec. Takes (list $ THE-COMPONENT'S-VALUES). */}}
{{- define "icdserve.pod" -}}
{{- $ := first . -}}
serviceAccountName: {{ include "icdserve.name" $ }}
automountServiceAccountToken: false
{{- /* A Service named icdserve-grpc would otherwise set ICDSERVE_GRPC_PORT. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml $.Values.podSecurityContext | nindent 2 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* The fields common to every container. Takes (list $ IMAGE RESOURCES). */}}
{{- define "icdserve.container" -}}
image: {{ index . 1 | required "Set `image` to the image built from the project's Dockerfile." | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- last . | toYaml | nindent 2 }}
{{- end }}

{{/* The spec fields common to the gateway and Triton Deployments. Takes (list $ COMPONENT). */}}
{{- define "icdserve.deployment" -}}
{{- $ := first . -}}
{{- $selector := include "icdserve.selector" . -}}
{{- $own := get $.Values (last .) -}}
{{- if not $own.autoscaling.enabled -}}
replicas: {{ $own.replicas }}
{{ end -}}
{{- /* A gateway is ready only once Triton is. */ -}}
progressDeadlineSeconds: {{ add 600 ($.Values.triton.enabled | ternary (add $.Values.triton.startupSeconds $.Values.triton.minReadySeconds) 0) }}
minReadySeconds: {{ $own.minReadySeconds | default 0 }}
strategy:
  rollingUpdate:
    {{- toYaml $own.rollingUpdate | nindent 4 }}
selector:
  matchLabels:
    {{- $selector | nindent 4 }}
template:
  metadata:
    labels:
      {{- merge (fromYaml $selector) $own.podLabels | toYaml | nindent 6 }}
    annotations:
      {{- toYaml $own.podAnnotations | nindent 6 }}
  spec:
    {{- include "icdserve.pod" (list $ $own) | nindent 4 }}
    topologySpreadConstraints:
      {{- range $own.spreadOver }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- $selector | nindent 12 }}
      {{- end }}
{{- end }}

{{/* A Job's pod cannot change, so its name has a hash of its spec. Takes (list $ COMPONENT SPEC RUN). */}}
{{- define "icdserve.job" -}}
{{- $component := index . 1 -}}
{{- $hash := slice . 2 | toJson | sha256sum | trunc 6 -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "icdserve.metadata" (list (first .) $component (printf "%s-%s" $component $hash)) | nindent 2 }}
spec:
  {{- index . 2 | nindent 2 }}
{{- end }}
