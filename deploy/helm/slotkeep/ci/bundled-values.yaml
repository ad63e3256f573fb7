# One program, on the bundled servers, with an archive on a shared volume.
image: { repository: registry.example.com/slotkeep }
endpoints:
  existingSecret: endpoints
  rpc: [main]
settings:
  address: [JUP6LkbZbjS1jKKwapdHNy74zcZ3tLUZoi5QNyVTaV4, TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA]
  rpc_daily_cap: 1000000
  archive_after: 30d
  archive_to: /archive
defaults:
  replicas: 1
  volumes: [{ name: archive, persistentVolumeClaim: { claimName: archive } }]
  volumeMounts: [{ name: archive, mountPath: /archive }]
services:
  core-extract:
    autoscaling: { enabled: true }
postgresql: { storage: 500Gi, storageClass: fast }
