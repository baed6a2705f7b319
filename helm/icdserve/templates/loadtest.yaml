{{/* The spec of the master's Job or the workers'. Takes (list $ COMPONENT). */}}
{{- define "icdserve.loadtest" -}}
{{- $ := first . -}}
{{- $load := $.Values.loadtest -}}
{{- $master := eq (last .) "load-master" -}}
completions: {{ $master | ternary 1 $load.workers }}
parallelism: {{ $master | ternary 1 $load.workers }}
# A missed objective is a result, and must not load the service again.
backoffLimit: 0
template:
  metadata:
    labels:
      {{- include "icdserve.selector" . | nindent 6 }}
  spec:
    {{- include "icdserve.pod" (list $ $load) | nindent 4 }}
    restartPolicy: Never
    containers:
      - name: locust
        {{- include "icdserve.container" (list $ ($load.image | default $.Values.image) $load.resources) | nindent 8 }}
        args:
          - icdserve
          - loadtest
          {{- if $master }}
          - --listen=0.0.0.0:5557
          - --workers={{ $load.workers }}
          - --out=/mnt/report
          - --http={{ empty $.Values.tls.secretName | ternary "http" "https" }}://{{ include "icdserve.name" $ }}.{{ $.Release.Namespace }}.svc:8080
          - --replicas={{ $.Values.gateway.autoscaling.enabled | ternary $.Values.gateway.autoscaling.maxReplicas $.Values.gateway.replicas }}
          {{- include "icdserve.callerArgs" $ | nindent 10 }}
          {{- include "icdserve.flags" $load.options | indent 10 }}
        ports:
          - {name: locust, containerPort: 5557}
          {{- else }}
          - --join={{ include "icdserve.name" $ }}-load-master.{{ $.Release.Namespace }}.svc:5557
        env:
          {{- include "icdserve.callerEnv" $ | nindent 10 }}
          {{- end }}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
          {{- include "icdserve.callerMounts" $ | nindent 10 }}
          {{- if $master }}
          - {name: report, mountPath: /mnt/report}
          {{- end }}
          {{- if $load.notesVolume }}
          - {name: notes, mountPath: /mnt/notes, readOnly: true}
          {{- end }}
    volumes:
      - {name: tmp, emptyDir: {}}
      {{- include "icdserve.callerVolumes" $ | nindent 6 }}
      {{- if $master }}
      - {{ $load.reportVolume | default (dict "emptyDir" dict) | merge (dict "name" "report") | toJson }}
      {{- end }}
      {{- with $load.notesVolume }}
      - {{ merge (dict "name" "notes") . | toJson }}
      {{- end }}
{{- end }}

{{- if .Values.loadtest.enabled }}
{{- $master := include "icdserve.loadtest" (list . "load-master") }}
{{- $worker := include "icdserve.loadtest" (list . "load-worker") }}
{{- /* Neither can run again without the other. */}}
{{- $run := list .Values.loadtest.run $master $worker }}
{{ include "icdserve.job" (list . "load-master" $master $run) }}
---
{{ include "icdserve.job" (list . "load-worker" $worker $run) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "icdserve.metadata" (list . "load-master" "load-master") | nindent 2 }}
spec:
  selector:
    {{- include "icdserve.selector" (list . "load-master") | nindent 4 }}
  ports:
    - {name: locust, port: 5557, targetPort: locust}
{{- if .Values.networkPolicy.enabled }}
---
# Locust's own protocol has no authentication.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "icdserve.metadata" (list . "load-master" "load-master") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "icdserve.selector" (list . "load-master") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: locust}]
      from:
        - podSelector:
            matchLabels:
              {{- include "icdserve.selector" (list . "load-worker") | nindent 14 }}
{{- end }}
{{- end }}
