{{- $secrets := list "postgresql" "nats" -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "slotkeep.metadata" (list . "migrate") | nindent 2 }}
  annotations:
    # A new version refuses an old schema, so this goes before an upgrade. Before an install, the bundled
    # PostgreSQL does not exist yet; there, whichever process comes first creates the schema.
    helm.sh/hook: post-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # About a quarter of an hour, for a bundled PostgreSQL that is still waiting for its image or its volume.
  backoffLimit: 8
  template:
    metadata:
      labels:
        {{- include "slotkeep.selector" (list . "migrate") | nindent 8 }}
    spec:
      {{- include "slotkeep.confinedPod" (list . 10001) | nindent 6 }}
      {{- include "slotkeep.placement" .Values.defaults | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "slotkeep.container" . | nindent 10 }}
          args: [migrate]
          env:
            {{- include "slotkeep.environment" . | nindent 12 }}
            {{- range .Values.defaults.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.defaults.envFrom }}
          resources: {{ toJson .Values.defaults.resources }}
          volumeMounts:
            {{- include "slotkeep.secretMounts" $secrets | trim | nindent 12 }}
            {{- range .Values.defaults.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range $secrets }}
        {{- include "slotkeep.secretVolume" (list $ .) | nindent 8 }}
        {{- end }}
        {{- range .Values.defaults.volumes }}
        - {{ toJson . }}
        {{- end }}
