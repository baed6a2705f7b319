{{/*
A pod copies only the versions in `models.versions`, at start-up. Gateways and Tritons therefore have
the same versions, a rollback to any version works, and a later change to the source has no effect.
*/}}

{{/* NAME/VERSION of each model, joined by spaces, the default first. */}}
{{- define "icdserve.models" -}}
{{- $models := .Values.models -}}
{{- $names := keys $models.versions | sortAlpha -}}
{{- if ne (empty $models.source) (empty $names) -}}
{{- fail "Set both models.source and models.versions (such as models.versions.en=1), or neither." -}}
{{- end -}}
{{- if and (or $models.default (gt (len $names) 1)) (not (has $models.default $names)) -}}
{{- fail (printf "Set models.default to one of the names in models.versions: %s." (join ", " $names)) -}}
{{- end -}}
{{- $paths := list -}}
{{- range prepend $names $models.default | compact | uniq -}}
{{- $paths = append $paths (printf "%s/%d" . (get $models.versions . | int64)) -}}
{{- end -}}
{{- join " " $paths | default "icd10cm_en/1" -}}
{{- end }}

{{/* The init container that fills the `models` volume. Takes (list $ COMPONENT). */}}
{{- define "icdserve.fetchModels" -}}
{{- $ := first . -}}
{{- $models := $.Values.models -}}
{{- $source := $models.source -}}
{{- $image := $source.image | default $.Values.image -}}
{{- $from := "/opt/icdserve/models" -}}
{{- if $source.remote -}}
{{- $image = $models.rclone.image -}}
{{- $from = trimSuffix "/" $source.remote -}}
{{- else if $source.volume -}}
{{- $from = printf "/mnt/source/%s" $models.path | clean -}}
{{- else if $source.image -}}
{{- $from = printf "/%s" ($models.path | default "models") | clean -}}
{{- end -}}
{{- $container := include "icdserve.container" (list $ $image $models.resources) | fromYaml -}}
{{- /* An exported version is readable by its owner and group, which COPY sets to root. */ -}}
{{- if $source.image -}}
{{- $_ := set $container.securityContext "runAsGroup" 0 -}}
{{- end -}}
- name: fetch-models
  {{- toYaml $container | nindent 2 }}
  command:
    - sh
    - -ec
    - |
      copy() { {{ empty $source.remote | ternary "cp -RL" "rclone copyto" }} "$FROM/$1" "$TO/$1"; }
      for version; do
        name=${version%/*}
        rm -rf "${TO:?}/$name"
        mkdir "$TO/$name"
        copy "$version"
        [ -f "$TO/$version/manifest.json" ] || { echo "There is no model $version." >&2; exit 1; }
        {{- if eq (last .) "triton" }}
        if [ -f "$TO/$version/model.onnx" ]; then copy "$name/config.pbtxt"; else rm -r "$TO/$name"; fi
        {{- end }}
      done
    - fetch-models
  args: {{ include "icdserve.models" $ | splitList " " | toJson }}
  env:
    - {name: FROM, value: {{ quote $from }}}
    - {name: TO, value: /mnt/models}
    {{- if $source.remote }}
    - {name: HOME, value: /tmp}
    - {name: RCLONE_CONFIG, value: /tmp/rclone.conf}
    {{- end }}
  {{- if and $source.remote $models.rclone.secretName }}
  envFrom:
    - secretRef: {name: {{ quote $models.rclone.secretName }}}
  {{- end }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - {name: tmp, mountPath: /tmp}
    - {name: models, mountPath: /mnt/models}
    {{- if $source.volume }}
    - {name: source, mountPath: /mnt/source, readOnly: true}
    {{- end }}
{{- end }}

{{- define "icdserve.modelVolumes" -}}
- {name: models, emptyDir: {}}
{{- with .Values.models.source.volume }}
- {{ merge (dict "name" "source") . | toJson }}
{{- end }}
{{- end }}
