{{/*
Each side of a TLS hop gets its own key and only the other's CA.
Takes (list VOLUME OWN-SECRET OTHER-SECRET); either Secret may be "".
*/}}
{{- define "icdserve.tlsVolume" -}}
- name: {{ first . }}
  projected:
    sources:
      {{- with index . 1 }}
      - secret:
          name: {{ quote . }}
          items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
      {{- end }}
      {{- with last . }}
      - secret:
          name: {{ quote . }}
          items: [{key: ca.crt, path: ca.crt}]
      {{- end }}
{{- end }}

{{/* The following templates configure a pod as a client of the gateway. */}}

{{- define "icdserve.callerArgs" -}}
- --server={{ include "icdserve.gatewayHost" . }}:50051
{{- if .Values.tls.secretName }}
- --tls-ca=/etc/icdserve/tls/ca.crt
{{- end }}
{{- if .Values.tls.clientSecretName }}
- --tls-cert=/etc/icdserve/tls/tls.crt
- --tls-key=/etc/icdserve/tls/tls.key
{{- end }}
{{- end }}

{{- define "icdserve.callerEnv" -}}
{{- if .Values.auth.enabled -}}
- name: ICDSERVE_API_KEY
  valueFrom:
    secretKeyRef: {name: {{ include "icdserve.keysSecret" . | quote }}, key: api-key}
{{- end }}
{{- end }}

{{- define "icdserve.callerMounts" -}}
{{- if .Values.tls.secretName -}}
- {name: tls, mountPath: /etc/icdserve/tls, readOnly: true}
{{- end }}
{{- end }}

{{- define "icdserve.callerVolumes" -}}
{{- with .Values.tls }}
{{- if .secretName -}}
{{ include "icdserve.tlsVolume" (list "tls" .clientSecretName .secretName) }}
{{- end }}
{{- end }}
{{- end }}
