{{- $triton := .Values.triton }}
{{- if $triton.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "icdserve.metadata" (list . "triton" "triton") | nindent 2 }}
spec:
  {{- include "icdserve.deployment" (list . "triton") | nindent 2 }}
      terminationGracePeriodSeconds: 75
      initContainers:
        {{- include "icdserve.fetchModels" (list . "triton") | nindent 8 }}
      containers:
        - name: triton
          {{- include "icdserve.container" (list . $triton.image $triton.resources) | nindent 10 }}
          # The repository never changes, so Triton keeps its strict defaults: a model that does
          # not load ends the pod, and the rollout stops with the old pods still serving.
          args:
            - tritonserver
            - --model-repository=/mnt/models
            - --disable-auto-complete-config
            - --exit-timeout-secs=30
            - --backend-config=onnxruntime,enable-global-threadpool=1
            - --backend-config=onnxruntime,intra_op_thread_count={{ $triton.threads }}
            - --backend-config=onnxruntime,inter_op_thread_count=1
            - --http-address=0.0.0.0
            - --http-port=8000
            - --grpc-address=0.0.0.0
            - --grpc-port=8001
            - --metrics-port=8002
            - --grpc-http2-min-recv-ping-interval-without-data=10000
            {{- if $triton.tls.secretName }}
            - --grpc-use-ssl=true
            - --grpc-server-cert=/etc/icdserve/tls/tls.crt
            - --grpc-server-key=/etc/icdserve/tls/tls.key
            {{- end }}
            {{- if $triton.tls.clientSecretName }}
            - --grpc-use-ssl-mutual=true
            - --grpc-root-cert=/etc/icdserve/tls/ca.crt
            {{- end }}
            {{- with get .Values.gateway.settings "otlp-endpoint" }}
            - --trace-config=mode=opentelemetry
            - --trace-config=level=TIMESTAMPS
            - --trace-config=rate=0
            - {{ trimSuffix "/" . | trimSuffix "/v1/traces" | printf "--trace-config=opentelemetry,url=%s/v1/traces" | quote }}
            {{- end }}
            {{- with $triton.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - {name: HOME, value: /tmp}
            {{- with $triton.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: {{ div (add $triton.startupSeconds 4) 5 }}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Cluster DNS may keep resolving to this pod for 30 s.
          lifecycle:
            preStop:
              sleep: {seconds: 35}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: models, mountPath: /mnt/models, readOnly: true}
            - {name: engines, mountPath: /var/cache/tensorrt}
            {{- if $triton.tls.secretName }}
            - {name: tls, mountPath: /etc/icdserve/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {{ $triton.engineCache | default (dict "emptyDir" dict) | merge (dict "name" "engines") | toJson }}
        {{- include "icdserve.modelVolumes" . | nindent 8 }}
        {{- with $triton.tls.secretName }}
        {{- include "icdserve.tlsVolume" (list "tls" . $triton.tls.clientSecretName) | nindent 8 }}
        {{- end }}
{{- end }}
