{{- define "icdserve.backfill" -}}
{{- $backfill := .Values.backfill -}}
{{- $fetches := and .Values.models.source (not $backfill.viaGateway) -}}
completionMode: Indexed
completions: {{ $backfill.shards }}
parallelism: {{ $backfill.parallelism }}
backoffLimitPerIndex: 5
podReplacementPolicy: Failed
podFailurePolicy:
  rules:
    # A shard resumes from its checkpoint, so an eviction does not count as a failure.
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    # The shard finished, but some notes gave errors, which a retry would not change.
    - action: FailIndex
      onExitCodes: {containerName: backfill, operator: In, values: [3]}
template:
  metadata:
    labels:
      {{- include "icdserve.selector" (list . "backfill") | nindent 6 }}
  spec:
    {{- include "icdserve.pod" (list . $backfill) | nindent 4 }}
    restartPolicy: Never
    {{- if $fetches }}
    initContainers:
      {{- include "icdserve.fetchModels" (list . "backfill") | nindent 6 }}
    {{- end }}
    containers:
      - name: backfill
        {{- include "icdserve.container" (list . .Values.image $backfill.resources) | nindent 8 }}
        args:
          - icdserve
          - code
          {{- range $backfill.inputs }}
          - {{ printf "/mnt/input/%s" . | clean | quote }}
          {{- end }}
          - --shard=$(JOB_COMPLETION_INDEX)/{{ $backfill.shards }}
          - --format={{ $backfill.format }}
          - --out=/mnt/output/part-$(JOB_COMPLETION_INDEX).{{ get (dict "fhir" "json") $backfill.format | default $backfill.format }}
          {{- if $backfill.viaGateway }}
          {{- include "icdserve.callerArgs" . | nindent 10 }}
          {{- else if $fetches }}
          - --model=/mnt/models/{{ include "icdserve.models" . | splitList " " | first | dir }}
          {{- end }}
          {{- include "icdserve.flags" $backfill.options | indent 10 }}
        {{- if $backfill.viaGateway }}
        env:
          {{- include "icdserve.callerEnv" . | nindent 10 }}
        {{- end }}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
          - {name: input, mountPath: /mnt/input, readOnly: true}
          - {name: output, mountPath: /mnt/output}
          {{- if $backfill.viaGateway }}
          {{- include "icdserve.callerMounts" . | nindent 10 }}
          {{- else if $fetches }}
          - {name: models, mountPath: /mnt/models, readOnly: true}
          {{- end }}
    volumes:
      - {name: tmp, emptyDir: {}}
      - {{ merge (dict "name" "input") $backfill.inputVolume | toJson }}
      - {{ merge (dict "name" "output") $backfill.outputVolume | toJson }}
      {{- if $backfill.viaGateway }}
      {{- include "icdserve.callerVolumes" . | nindent 6 }}
      {{- else if $fetches }}
      {{- include "icdserve.modelVolumes" . | nindent 6 }}
      {{- end }}
{{- end }}

{{- with .Values.backfill }}
{{- if .enabled }}
{{- if or (not .inputVolume) (not .outputVolume) (hasKey .outputVolume "emptyDir") }}
{{- fail "Set backfill.inputVolume, and a backfill.outputVolume that outlives its pods." }}
{{- end }}
{{ include "icdserve.job" (list $ "backfill" (include "icdserve.backfill" $) .run) }}
{{- end }}
{{- end }}
