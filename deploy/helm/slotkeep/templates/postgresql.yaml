{{- if .Values.postgresql.bundled }}
{{- $component := list . "postgresql" }}
{{- $settings := .Files.Get "files/postgresql.conf" }}
{{- include "slotkeep.service" (append $component (dict "postgresql" 5432)) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slotkeep.metadata" $component | nindent 2 }}
data:
  postgresql.conf: |
    {{- trim $settings | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "slotkeep.workload" $component }}
      annotations:
        checksum/settings: {{ sha256sum $settings }}
    spec:
      {{- include "slotkeep.confinedPod" (list . 999) | nindent 6 }}
      terminationGracePeriodSeconds: 120
      containers:
        - name: postgresql
          image: {{ quote .Values.postgresql.image }}
          {{- include "slotkeep.confinedContainer" . | nindent 10 }}
          args: [postgres, -c, config_file=/settings/postgresql.conf, -c, shared_buffers={{ .Values.postgresql.sharedBuffers }}]
          env:
            - { name: POSTGRES_USER, value: slotkeep }
            - { name: POSTGRES_PASSWORD_FILE, value: /secrets/postgresql/password }
            # PostgreSQL must own its folder, and the volume's root is not ours.
            - { name: PGDATA, value: /var/lib/postgresql/data/pgdata }
          ports:
            - { name: postgresql, containerPort: 5432 }
          # No liveness probe: it would cut a long recovery short.
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, slotkeep]
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.postgresql.resources }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: settings, mountPath: /settings, readOnly: true }
            - { name: run, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
            - { name: shm, mountPath: /dev/shm }
            {{- include "slotkeep.secretMounts" (list "postgresql") | trim | nindent 12 }}
      volumes:
        - { name: settings, configMap: { name: {{ include "slotkeep.name" . }}-postgresql } }
        - { name: run, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: shm, emptyDir: { medium: Memory } }
        {{- include "slotkeep.secretVolume" $component | nindent 8 }}
  serviceName: {{ include "slotkeep.name" . }}-postgresql
  {{- include "slotkeep.claim" .Values.postgresql | nindent 2 }}
{{- end }}
