apiVersion: v1
kind: Pod
metadata:
  {{- include "icdserve.metadata" (list . "test" "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "icdserve.pod" (list . dict) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "icdserve.container" (list . .Values.image .Values.models.resources) | nindent 6 }}
      args:
        - sh
        - -ec
        - |
          printf %s "$NOTE" | icdserve code - --format=csv "$@" > /tmp/codes.csv
          cat /tmp/codes.csv
          grep -qF ",$CODE" /tmp/codes.csv || { echo "The note did not get $CODE." >&2; exit 1; }
        - test
        {{- include "icdserve.callerArgs" . | nindent 8 }}
      env:
        - {name: NOTE, value: {{ toJson .Values.test.note }}}
        - {name: CODE, value: {{ quote .Values.test.code }}}
        {{- include "icdserve.callerEnv" . | nindent 8 }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- include "icdserve.callerMounts" . | nindent 8 }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- include "icdserve.callerVolumes" . | nindent 4 }}
