apiVersion: v1
kind: Service
metadata:
  {{- include "icdserve.metadata" (list . "gateway" "") | nindent 2 }}
  annotations:
    {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "icdserve.selector" (list . "gateway") | nindent 4 }}
  ports:
    {{- $plain := empty .Values.tls.secretName }}
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ $plain | ternary "kubernetes.io/h2c" "tls" }}}
    - {name: http, port: 8080, targetPort: http, appProtocol: {{ $plain | ternary "http" "https" }}}
---
# gRPC keeps its connections, so a client must see every pod to spread its calls.
apiVersion: v1
kind: Service
metadata:
  {{- include "icdserve.metadata" (list . "gateway" "headless") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "icdserve.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
{{- if .Values.triton.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "icdserve.metadata" (list . "triton" "triton") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "icdserve.selector" (list . "triton") | nindent 4 }}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
    - {name: metrics, port: 8002, targetPort: metrics}
{{- end }}
