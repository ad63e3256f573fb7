{{/* What every command is told. */}}
{{- define "slotkeep.environment" -}}
- { name: DATABASE_URL, value: "file:/secrets/postgresql/url" }
- { name: NATS_URL, value: "file:/secrets/nats/url" }
- { name: SLOTKEEP_NETWORK, value: {{ quote .Values.network }} }
- { name: SLOTKEEP_DATA_DIR, value: /tmp }
- { name: SLOTKEEP_SHUTDOWN_DRAIN_TIMEOUT, value: {{ .Values.drainSeconds }}s }
{{- range $flag, $key := .Values.nats.files }}
{{- if $key }}
- { name: SLOTKEEP_NATS_{{ upper $flag }}, value: /secrets/nats/{{ $key }} }
{{- end }}
{{- end }}
{{- range $key, $value := .Values.settings }}
{{- if kindIs "slice" $value }}
{{- $value = join "," $value }}
{{- else if kindIs "float64" $value }}
{{- /* Helm would print a million as 1e+06. */}}
{{- $value = int64 $value }}
{{- end }}
- { name: SLOTKEEP_{{ upper $key }}, value: {{ quote $value }} }
{{- end }}
{{- end }}

{{/* What signal and hydration are told besides. */}}
{{- define "slotkeep.endpoints" -}}
- { name: SLOTKEEP_CONFIG, value: /etc/slotkeep/slotkeep.toml }
{{- if eq .Values.network "simulated" }}
- { name: SLOTKEEP_RPC, value: "simulated-rpc=http://{{ include "slotkeep.name" . }}-simchain:8899" }
- { name: SLOTKEEP_GRPC, value: "simulated-grpc=http://{{ include "slotkeep.name" . }}-simchain:10000" }
{{- end }}
{{- range $flag, $keys := pick .Values.endpoints "rpc" "archiveRpc" "grpc" "ws" }}
{{- $urls := list }}
{{- range $keys }}
{{- $urls = append $urls (printf "%s=file:/secrets/endpoints/%s" . .) }}
{{- end }}
{{- with $urls }}
- { name: SLOTKEEP_{{ snakecase $flag | upper }}, value: {{ join " " . | quote }} }
{{- end }}
{{- end }}
{{- with .Values.endpoints.grpcToken }}
- { name: SLOTKEEP_GRPC_TOKEN, value: "file:/secrets/endpoints/{{ . }}" }
{{- end }}
{{- end }}
