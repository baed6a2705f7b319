{{- range $component := include "icdserve.servers" . | splitList " " }}
{{- with (get $.Values $component).autoscaling }}
{{- if .enabled }}
{{- if not (or .cpuPercent .queueMilliseconds) }}
{{- fail (printf "%s.autoscaling has no target. Set its cpuPercent." $component) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "icdserve.metadata" (list $ $component $component) | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "icdserve.name" $ }}-{{ $component }}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    {{- with .cpuPercent }}
    - type: ContainerResource
      containerResource:
        name: cpu
        container: {{ $component }}
        target: {type: Utilization, averageUtilization: {{ . }}}
    {{- end }}
    {{- with .queueMilliseconds }}
    - type: Pods
      pods:
        metric: {name: icdserve_triton_queue_milliseconds}
        target: {type: AverageValue, averageValue: {{ quote . }}}
    {{- end }}
  behavior:
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
{{- end }}
{{- end }}
