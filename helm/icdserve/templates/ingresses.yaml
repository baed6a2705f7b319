{{- range $port := list "http" "grpc" }}
{{- $ingress := get $.Values.ingress $port }}
{{- if $ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "icdserve.metadata" (list $ "gateway" $port) | nindent 2 }}
  annotations:
    {{- toYaml $ingress.annotations | nindent 4 }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # Always TLS, with the controller's own certificate if none is named: notes are patient data.
  tls:
    - hosts: [{{ quote $ingress.host }}]
      {{- with $ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "icdserve.name" $ }}
                port: {name: {{ $port }}}
{{- end }}
{{- end }}
