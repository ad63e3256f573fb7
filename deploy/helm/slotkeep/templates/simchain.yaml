{{- if eq .Values.network "simulated" }}
{{- $component := list . "simchain" }}
{{- include "slotkeep.service" (append $component (dict "rpc" 8899 "grpc" 10000)) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "slotkeep.workload" $component }}
    spec:
      {{- include "slotkeep.confinedPod" (list . 10001) | nindent 6 }}
      {{- include "slotkeep.placement" .Values.defaults | nindent 6 }}
      containers:
        - name: simchain
          {{- include "slotkeep.container" . | nindent 10 }}
          command: [slotkeep-simchain, --rpc-listen, "0.0.0.0:8899", --grpc-listen, "0.0.0.0:10000", --rate, "25"]
          readinessProbe:
            tcpSocket: { port: 8899 }
          resources: {{ toJson .Values.defaults.resources }}
{{- end }}
