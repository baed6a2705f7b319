{{- if .Values.networkPolicy.enabled }}
{{- range $component := include "icdserve.servers" . | splitList " " }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "icdserve.metadata" (list $ $component $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "icdserve.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq $component "triton" }}
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels:
              {{- include "icdserve.selector" (list $ "gateway") | nindent 14 }}
    {{- else }}
    - ports: [{port: grpc}, {port: http}]
      {{- with $.Values.networkPolicy.clients }}
      from:
        {{- toYaml . | nindent 8 }}
        # The chart's own test and Jobs.
        - podSelector:
            matchLabels:
              {{- omit (include "icdserve.selector" (list $ "gateway") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 14 }}
      {{- end }}
    {{- end }}
    {{- with $.Values.networkPolicy.monitoring }}
    - ports: [{port: metrics}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
