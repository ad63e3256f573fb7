{{- /* Renders nothing: refuses the combinations of values that the schema cannot. */ -}}
{{- range $server := list "postgresql" "nats" }}
{{- $values := get $.Values $server }}
{{- if not (or $values.bundled $values.existingSecret) }}
{{- fail (printf "set %s.existingSecret to a Secret with the server's url" $server) }}
{{- end }}
{{- end }}

{{- with .Values.endpoints }}
{{- if and (or .rpc .archiveRpc .grpc .ws .grpcToken) (not .existingSecret) }}
{{- fail "set endpoints.existingSecret to the Secret that has those keys" }}
{{- end }}
{{- if and (eq $.Values.network "simulated") (or .existingSecret .tables) }}
{{- fail "the simulated network takes no endpoints: install another release for a real one" }}
{{- end }}
{{- end }}

{{- range $key, $place := dict "rpc" "endpoints" "archive_rpc" "endpoints" "grpc" "endpoints" "grpc_token" "endpoints" "ws" "endpoints" "config" "endpoints.tables" "console_token" "console.existingSecret" "network" "network" "shutdown_drain_timeout" "drainSeconds" "listen" "" "role" "" "data_dir" "" }}
{{- if hasKey $.Values.settings $key }}
{{- fail (printf "settings.%s is set by the chart%s" $key (ternary "" (print ": use " $place) (empty $place))) }}
{{- end }}
{{- end }}

{{- if and .Values.nats.bundled (gt (int .Values.settings.stream_replicas) 1) }}
{{- fail "the bundled NATS is one server: settings.stream_replicas needs an external cluster" }}
{{- end }}

{{- with .Values.settings.archive_to }}
{{- $folder := . }}
{{- $durable := hasPrefix "s3://" $folder }}
{{- range $.Values.defaults.volumeMounts }}
{{- $durable = or $durable (hasPrefix .mountPath $folder) }}
{{- end }}
{{- if not $durable }}
{{- fail "settings.archive_to must be in S3 or under one of defaults.volumeMounts: a pod's own files go with it" }}
{{- end }}
{{- end }}
