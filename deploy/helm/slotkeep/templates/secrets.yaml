{{- /* The Secrets that were not given. An upgrade finds each one's password in the cluster, and keeps it. */ -}}
{{- range $component, $key := dict "postgresql" "password" "nats" "token" "console" "token" }}
{{- if not (get $.Values $component).existingSecret }}
{{- $name := include "slotkeep.secretName" (list $ $component) }}
{{- $password := lookup "v1" "Secret" $.Release.Namespace $name | dig "data" $key "" | b64dec }}
{{- /* NATS and URLs both take letters as they are. */}}
{{- $password = $password | default (randAlpha 32) }}
{{- $data := dict $key $password }}
{{- if eq $component "postgresql" }}
{{- $_ := set $data "url" (printf "postgres://slotkeep:%s@%s/slotkeep" $password $name) }}
{{- else if eq $component "nats" }}
{{- $_ := set $data "url" (printf "nats://%s@%s" $password $name) }}
{{- $_ := set $data "auth.conf" (printf "authorization { token: %q }\n" $password) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "slotkeep.metadata" (list $ $component) | nindent 2 }}
  {{- if eq $component "postgresql" }}
  annotations:
    # The volume outlives the release, and this password opens it.
    helm.sh/resource-policy: keep
  {{- end }}
data:
  {{- range $key, $value := $data }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
{{- end }}
