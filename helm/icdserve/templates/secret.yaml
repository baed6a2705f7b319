{{- if and .Values.auth.enabled (not .Values.auth.secretName) }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "icdserve.keysSecret" .)).data | default dict }}
{{- $key := get $kept "api-key" | b64dec | default (randAlphaNum 40) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "icdserve.metadata" (list . "gateway" "keys") | nindent 2 }}
data:
  api-key: {{ b64enc $key }}
  keys: {{ get $kept "keys" | default (printf "default:%s\n" $key | b64enc) }}
{{- end }}
