image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A store keeps the network that it was created with. `simulated` also runs a simulated chain, and follows it.
network: mainnet

# Keys of one Secret, each holding a URL or, for grpcToken, the x-token. A key is also its endpoint's code.
# Only signal and hydration get them.
endpoints:
  existingSecret: ""
  rpc: []
  archiveRpc: []
  grpc: []
  ws: []
  grpcToken: ""
  # [[endpoint]] and [[source]] tables of slotkeep.toml, with url = "file:/secrets/endpoints/KEY".
  # A change is taken up without a restart.
  tables: ""

# Any other key of slotkeep.toml, such as `address: [PROGRAM]` or `compact_after: 1d`.
settings:
  log_format: json

# How long a stopping pod may drain. Its grace period is 15 s longer.
drainSeconds: 20

# Each service may override any of these under `services`.
defaults:
  replicas: 2
  maxUnavailable: 1
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  # For OTEL_* and, with an archive in S3, AWS_* variables.
  env: []
  envFrom: []
  # For an archive in a folder, which every service needs at the same path.
  volumes: []
  volumeMounts: []
  podAnnotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "7878"
  nodeSelector: {}
  tolerations: []
  affinity: {}

services:
  signal: {}
  hydration: {}
  # `autoscaling` needs KEDA. It keeps between `replicas` and maxReplicas, at about `lag` waiting batches each.
  raw-persist:
    autoscaling: { enabled: false, maxReplicas: 4, lag: 8 }
  core-extract:
    autoscaling: { enabled: false, maxReplicas: 4, lag: 8 }
  console: {}

serviceAccount:
  annotations: {}

console:
  # A Secret with the key `token`. Default: one is generated.
  existingSecret: ""

postgresql:
  # One server, with no backup and no standby.
  bundled: true
  # Bundled: optional, with the keys `url` and `password`; by default they are generated.
  # Otherwise required, with the key `url`. Its other keys are files too:
  # sslmode=verify-full&sslrootcert=/secrets/postgresql/ca.crt.
  existingSecret: ""
  image: postgres:17-trixie
  sharedBuffers: 512MB
  storage: 100Gi
  storageClass: ""
  resources:
    requests: { cpu: "1", memory: 2Gi }

nats:
  # One server. Losing it pauses ingestion, and loses no data.
  bundled: true
  # Bundled: optional, with the keys `url` and `auth.conf`; by default they are generated.
  # Otherwise required, with the key `url`.
  existingSecret: ""
  # Further keys of that Secret, for --nats-creds, --nats-ca, --nats-cert and --nats-key.
  files: { creds: "", ca: "", cert: "", key: "" }
  # For autoscaling on an external server: its monitoring HOST:PORT, and the account that has the streams.
  monitoringEndpoint: ""
  account: $G
  image: nats:2.15-alpine
  # The streams take twice settings.stream_size, and the server uses at most three quarters of its disk.
  storage: 2Gi
  storageClass: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
