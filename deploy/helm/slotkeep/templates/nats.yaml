{{- if .Values.nats.bundled }}
{{- $component := list . "nats" }}
{{- include "slotkeep.service" (append $component (dict "nats" 4222 "monitoring" 8222)) }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "slotkeep.workload" $component }}
    spec:
      {{- include "slotkeep.confinedPod" (list . 1000) | nindent 6 }}
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          {{- include "slotkeep.confinedContainer" . | nindent 10 }}
          args: [nats-server, --config, /secrets/nats/auth.conf, --jetstream, --store_dir, /data, --http_port, "8222"]
          ports:
            - { name: nats, containerPort: 4222 }
            - { name: monitoring, containerPort: 8222 }
          livenessProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: monitoring }
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: { path: /healthz, port: monitoring }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.nats.resources }}
          volumeMounts:
            - { name: data, mountPath: /data }
            {{- include "slotkeep.secretMounts" (list "nats") | trim | nindent 12 }}
      volumes:
        {{- include "slotkeep.secretVolume" $component | nindent 8 }}
  serviceName: {{ include "slotkeep.name" . }}-nats
  {{- include "slotkeep.claim" .Values.nats | nindent 2 }}
{{- end }}
