{{- range $role, $overrides := .Values.services }}
{{- $service := mergeOverwrite (deepCopy $.Values.defaults) $overrides }}
{{- $component := list $ $role }}
{{- $scaling := $service.autoscaling | default dict }}
{{- $acquires := has $role (list "signal" "hydration") }}
{{- $secrets := list "postgresql" "nats" }}
{{- if eq $role "console" }}
{{- $secrets = append $secrets "console" }}
{{- else if and $acquires $.Values.endpoints.existingSecret }}
{{- $secrets = append $secrets "endpoints" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slotkeep.metadata" $component | nindent 2 }}
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ $service.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "slotkeep.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "slotkeep.selector" $component | nindent 8 }}
      annotations: {{ toJson $service.podAnnotations }}
    spec:
      {{- include "slotkeep.confinedPod" (list $ 10001) | nindent 6 }}
      {{- include "slotkeep.placement" $service | nindent 6 }}
      serviceAccountName: {{ include "slotkeep.name" $ }}-services
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 15 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "slotkeep.selector" $component | nindent 14 }}
      containers:
        - name: {{ $role }}
          {{- include "slotkeep.container" $ | nindent 10 }}
          args: [run, --role, {{ $role }}]
          env:
            {{- include "slotkeep.environment" $ | nindent 12 }}
            {{- if $acquires }}
            {{- include "slotkeep.endpoints" $ | nindent 12 }}
            {{- else if eq $role "console" }}
            - { name: SLOTKEEP_CONSOLE_TOKEN, value: "file:/secrets/console/token" }
            {{- end }}
            {{- range $service.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson $service.envFrom }}
          ports:
            - { name: http, containerPort: 7878 }
          # /healthz answers from the start, and through any outage outside the process.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $service.resources }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- include "slotkeep.secretMounts" $secrets | trim | nindent 12 }}
            {{- if $acquires }}
            - { name: tables, mountPath: /etc/slotkeep, readOnly: true }
            {{- end }}
            {{- range $service.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- range $secrets }}
        {{- include "slotkeep.secretVolume" (list $ .) | nindent 8 }}
        {{- end }}
        {{- if $acquires }}
        - { name: tables, configMap: { name: {{ include "slotkeep.name" $ }}-tables } }
        {{- end }}
        {{- range $service.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "slotkeep.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: {{ $service.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "slotkeep.selector" $component | nindent 6 }}
{{- if $scaling.enabled }}
{{- $monitoring := $.Values.nats.monitoringEndpoint }}
{{- if $.Values.nats.bundled }}
{{- $monitoring = printf "%s-nats.%s.svc:8222" (include "slotkeep.name" $) $.Release.Namespace }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "slotkeep.metadata" $component | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "slotkeep.name" $ }}-{{ $role }}
  {{- /* With none left, nothing would take what no message names. */}}
  minReplicaCount: {{ max 1 $service.replicas }}
  maxReplicaCount: {{ max $scaling.maxReplicas $service.replicas }}
  triggers:
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: {{ required "autoscaling needs nats.monitoringEndpoint" $monitoring | quote }}
        account: {{ quote $.Values.nats.account }}
        stream: slotkeep_{{ $.Values.network }}_{{ eq $role "raw-persist" | ternary "ingress" "stored" }}
        consumer: {{ $role }}
        lagThreshold: {{ int $scaling.lag | quote }}
{{- end }}
{{- end }}
---
{{ include "slotkeep.service" (list . "console" (dict "http" 7878)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slotkeep.metadata" (list . "services") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slotkeep.metadata" (list . "tables") | nindent 2 }}
data:
  slotkeep.toml: {{ quote .Values.endpoints.tables }}
