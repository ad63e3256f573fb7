{{/* Short enough that a StatefulSet's revision label still fits in 63 characters. */}}
{{- define "slotkeep.name" -}}
{{- ternary .Release.Name (print .Release.Name "-slotkeep") (contains "slotkeep" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* The templates that concern one component take (list $ COMPONENT). */}}
{{- define "slotkeep.selector" -}}
app.kubernetes.io/name: slotkeep
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "slotkeep.metadata" -}}
{{- $root := first . -}}
name: {{ include "slotkeep.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "slotkeep.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "slotkeep.secretName" -}}
{{- (get (first .).Values (last .)).existingSecret | default (print (include "slotkeep.name" (first .)) "-" (last .)) -}}
{{- end }}

{{- define "slotkeep.secretVolume" -}}
- name: {{ last . }}
  secret:
    secretName: {{ include "slotkeep.secretName" . }}
    defaultMode: 0440
{{- end }}

{{/* Takes a list of components. */}}
{{- define "slotkeep.secretMounts" -}}
{{- range . }}
- { name: {{ . }}, mountPath: /secrets/{{ . }}, readOnly: true }
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT PORTS), the last a dictionary from name to number. */}}
{{- define "slotkeep.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "slotkeep.metadata" (initial .) | nindent 2 }}
spec:
  selector:
    {{- include "slotkeep.selector" (initial .) | nindent 4 }}
  ports:
    {{- range $name, $port := last . }}
    - { name: {{ $name }}, port: {{ $port }} }
    {{- end }}
{{- end }}

{{/* With the next one, the restricted pod security level. Takes (list $ USER-ID). */}}
{{- define "slotkeep.confinedPod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "slotkeep.confinedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "slotkeep.container" -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
image: {{ print $repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "slotkeep.confinedContainer" . }}
{{- end }}

{{- define "slotkeep.placement" -}}
{{- pick . "nodeSelector" "tolerations" "affinity" | toYaml -}}
{{- end }}

{{/* Takes a bundled server's values. */}}
{{- define "slotkeep.claim" -}}
volumeClaimTemplates:
  - metadata: { name: data }
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: { storage: {{ quote .storage }} }
{{- end }}

{{/* A Deployment or StatefulSet of one pod, from its metadata down to that pod's labels. */}}
{{- define "slotkeep.workload" -}}
metadata:
  {{- include "slotkeep.metadata" . | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "slotkeep.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "slotkeep.selector" . | nindent 8 }}
{{- end }}
