# Compose has no conditions, so docker-compose.yml picks one of these by name: the second once a network is set.
services:
  simchain:
    entrypoint: [slotkeep-simchain, --rpc-listen, "0.0.0.0:8899", --grpc-listen, "0.0.0.0:10000"]
    command: [--rate, "${SIMULATED_RATE:-25}"]
    restart: unless-stopped
    depends_on:
      prepare: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, curl, --fail, --silent, --json, '{"jsonrpc": "2.0", "id": 1, "method": "getSlot"}', "http://127.0.0.1:8899"]
      interval: 10s
      start_period: 60s

  simchain-off:
    scale: 0
