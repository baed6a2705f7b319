{{- $gateway := .Values.gateway }}
{{- $tls := .Values.tls }}
{{- $tritonTls := .Values.triton.enabled | ternary .Values.triton.tls dict }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "icdserve.metadata" (list . "gateway" "gateway") | nindent 2 }}
spec:
  {{- include "icdserve.deployment" (list . "gateway") | nindent 2 }}
      terminationGracePeriodSeconds: {{ add $gateway.drainSeconds $gateway.graceSeconds 10 }}
      {{- if .Values.models.source }}
      initContainers:
        {{- include "icdserve.fetchModels" (list . "gateway") | nindent 8 }}
      {{- end }}
      containers:
        - name: gateway
          {{- include "icdserve.container" (list . .Values.image $gateway.resources) | nindent 10 }}
          args:
            - icdserve
            - serve
            - {{ printf "--host=%s" $gateway.host | quote }}
            - --grpc-port=50051
            - --http-port=8080
            - --admin-port=9090
            - --workers={{ $gateway.workers }}
            - --drain-seconds={{ $gateway.drainSeconds }}
            - --grace-seconds={{ $gateway.graceSeconds }}
            {{- range include "icdserve.models" . | splitList " " }}
            - --model={{ empty $.Values.models.source | ternary "/opt/icdserve/models" "/mnt/models" }}/{{ . }}
            {{- end }}
            {{- if .Values.auth.enabled }}
            - --api-keys-file=/etc/icdserve/keys/keys
            {{- else if not $tls.clientSecretName }}
            - --allow-unauthenticated
            {{- end }}
            {{- if $tls.secretName }}
            - --tls-cert=/etc/icdserve/tls/tls.crt
            - --tls-key=/etc/icdserve/tls/tls.key
            {{- end }}
            {{- if $tls.clientSecretName }}
            - --tls-client-ca=/etc/icdserve/tls/ca.crt
            {{- end }}
            {{- if .Values.triton.enabled }}
            - --triton={{ include "icdserve.tritonHost" . }}:8001
            {{- end }}
            {{- if $tritonTls.secretName }}
            - --triton-tls-ca=/etc/icdserve/triton-tls/ca.crt
            {{- end }}
            {{- if $tritonTls.clientSecretName }}
            - --triton-tls-cert=/etc/icdserve/triton-tls/tls.crt
            - --triton-tls-key=/etc/icdserve/triton-tls/tls.key
            {{- end }}
          env:
            {{- range $name, $value := $gateway.settings }}
            - name: ICDSERVE_{{ $name | replace "-" "_" | upper }}
              value: {{ include "icdserve.text" $value | quote }}
            {{- end }}
            {{- with $gateway.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          # Lenient, since restarting a gateway that is only busy would overload the others.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.models.source }}
            - {name: models, mountPath: /mnt/models, readOnly: true}
            {{- end }}
            {{- if .Values.auth.enabled }}
            - {name: keys, mountPath: /etc/icdserve/keys, readOnly: true}
            {{- end }}
            {{- if $tls.secretName }}
            - {name: tls, mountPath: /etc/icdserve/tls, readOnly: true}
            {{- end }}
            {{- if $tritonTls.secretName }}
            - {name: triton-tls, mountPath: /etc/icdserve/triton-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if .Values.models.source }}
        {{- include "icdserve.modelVolumes" . | nindent 8 }}
        {{- end }}
        {{- if .Values.auth.enabled }}
        - name: keys
          secret:
            secretName: {{ include "icdserve.keysSecret" . | quote }}
            items: [{key: keys, path: keys}]
        {{- end }}
        {{- if $tls.secretName }}
        {{- include "icdserve.tlsVolume" (list "tls" $tls.secretName $tls.clientSecretName) | nindent 8 }}
        {{- end }}
        {{- if $tritonTls.secretName }}
        {{- include "icdserve.tlsVolume" (list "triton-tls" $tritonTls.clientSecretName $tritonTls.secretName) | nindent 8 }}
        {{- end }}
