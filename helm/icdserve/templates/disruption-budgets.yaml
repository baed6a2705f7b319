{{- range $component := include "icdserve.servers" . | splitList " " }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "icdserve.metadata" (list $ $component $component) | nindent 2 }}
spec:
  maxUnavailable: {{ (get $.Values $component).maxDisrupted }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "icdserve.selector" (list $ $component) | nindent 6 }}
{{- end }}
