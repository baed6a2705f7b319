{{- if .Values.monitoring.enabled }}
{{- range $component := include "icdserve.servers" . | splitList " " }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "icdserve.metadata" (list $ $component $component) | nindent 2 }}
    {{- with $.Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "icdserve.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ $.Values.monitoring.interval }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "icdserve.name" $ }}-{{ $component }}
{{- end }}
{{- end }}
