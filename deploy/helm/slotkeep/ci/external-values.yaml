# Everything, from Yellowstone, on servers of your own with TLS; an archive in S3, traces and autoscaling.
image: { repository: registry.example.com/slotkeep, tag: 0.1.0-1 }
imagePullSecrets: [{ name: registry }]
endpoints:
  existingSecret: endpoints
  rpc: [main, spare]
  archiveRpc: [old]
  grpc: [geyser]
  grpcToken: geyser-token
  tables: |
    [[source]]
    code = "swaps"
    kind = "logs-subscribe"
    url = "file:/secrets/endpoints/socket"
    addresses = ["JUP6LkbZbjS1jKKwapdHNy74zcZ3tLUZoi5QNyVTaV4"]
settings:
  stream_size: 1GiB
  stream_replicas: 3
  archive_after: 30d
  archive_to: s3://bucket/slotkeep
drainSeconds: 60
defaults:
  env: [{ name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4317" }]
  envFrom: [{ secretRef: { name: s3 } }]
  nodeSelector: { kubernetes.io/arch: amd64 }
  tolerations: [{ key: indexing, operator: Exists }]
services:
  raw-persist:
    autoscaling: { enabled: true, maxReplicas: 6 }
    resources:
      requests: { cpu: "1" }
  core-extract:
    autoscaling: { enabled: true }
  hydration: { replicas: 3, maxUnavailable: 50% }
console: { existingSecret: console }
postgresql: { bundled: false, existingSecret: postgresql }
nats:
  bundled: false
  existingSecret: nats
  files: { creds: user.creds, ca: ca.crt, cert: tls.crt, key: tls.key }
  monitoringEndpoint: nats.nats.svc:8222
  account: INDEXING
