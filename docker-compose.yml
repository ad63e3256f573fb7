# `docker compose up` follows a simulated chain. For a real one, see .env.example. Needs Compose 2.26 or later.
name: slotkeep

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-image: &image
  <<: *confined
  image: ${SLOTKEEP_IMAGE:-slotkeep:local}
  pull_policy: never

x-command: &command
  <<: *image
  env_file:
    # Only the simulated network has such a file, so no other is given the simulated endpoints.
    - { path: "deploy/compose/${SLOTKEEP_NETWORK:-simulated}.env", required: false }
    - { path: .env, required: false }
  environment:
    DATABASE_URL: file:/run/secrets/database-url
    NATS_URL: file:/run/secrets/nats-url
    SLOTKEEP_CONSOLE_TOKEN: ${SLOTKEEP_CONSOLE_TOKEN:-file:/run/secrets/console-token}
    SLOTKEEP_NETWORK: ${SLOTKEEP_NETWORK:-simulated}
  volumes:
    - secrets:/run/secrets:ro
    - files:/var/lib/slotkeep

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-service: &service
  <<: *command
  restart: unless-stopped
  # Longer than the drain, which is 20 s unless .env says otherwise.
  stop_grace_period: ${STOP_GRACE_PERIOD:-35s}
  depends_on: &servers
    migrate: { condition: service_completed_successfully }
    postgres: { condition: service_healthy }
    nats: { condition: service_healthy }
  healthcheck:
    <<: *checks
    test: [CMD, curl, --fail-with-body, --silent, "http://127.0.0.1:7878/readyz"]

# Compose stops these first, since they drain only when raw-persist has confirmed their batches.
x-producer: &producer
  <<: *service
  depends_on:
    <<: *servers
    raw-persist: { condition: service_started }

x-server: &server
  <<: *confined
  restart: unless-stopped
  depends_on:
    prepare: { condition: service_completed_successfully }

services:
  signal:
    <<: *producer
    command: [run, --role, signal]

  hydration:
    <<: *producer
    command: [run, --role, hydration]

  raw-persist:
    <<: *service
    command: [run, --role, raw-persist]

  core-extract:
    <<: *service
    command: [run, --role, core-extract]

  console:
    <<: *service
    command: [run, --role, console]
    ports: ["127.0.0.1:${CONSOLE_PORT:-7878}:7878"]

  migrate:
    <<: *command
    command: [migrate]
    depends_on:
      postgres: { condition: service_healthy }
      nats: { condition: service_healthy }

  # Every container waits for this one, so it is the one that builds the image.
  prepare:
    <<: *image
    build:
      context: .
      args: [RUST_IMAGE, RUNTIME_IMAGE, CARGO_PROFILE]
    entrypoint: [sh, /prepare]
    environment:
      NAMED_NETWORK: ${SLOTKEEP_NETWORK:-}
      HAS_ENDPOINTS: ${SLOTKEEP_RPC:+y}${SLOTKEEP_ARCHIVE_RPC:+y}${SLOTKEEP_GRPC:+y}${SLOTKEEP_WS:+y}${SLOTKEEP_CONFIG:+y}
    network_mode: none
    volumes:
      - ./deploy/compose/prepare:/prepare:ro
      - secrets:/var/lib/slotkeep

  simchain:
    <<: *image
    extends:
      file: deploy/compose/simchain.yml
      service: simchain${SLOTKEEP_NETWORK:+-off}

  # From PostgreSQL 18 on the image lacks this directory, so a new volume would belong to root.
  postgres-volume:
    <<: *confined
    image: &postgres-image ${POSTGRES_IMAGE:-postgres:17-trixie}
    entrypoint: [chown, "postgres:postgres", /var/lib/postgresql/data]
    cap_add: [CHOWN]
    network_mode: none
    volumes:
      - postgres:/var/lib/postgresql/data

  postgres:
    <<: *server
    image: *postgres-image
    depends_on:
      prepare: { condition: service_completed_successfully }
      postgres-volume: { condition: service_completed_successfully }
    user: postgres
    command: [postgres, -c, config_file=/etc/postgresql.conf, -c, "shared_buffers=${POSTGRES_SHARED_BUFFERS:-512MB}"]
    environment:
      # From PostgreSQL 18 on the image has another default, and refuses a mount at this path without it.
      PGDATA: /var/lib/postgresql/data
      POSTGRES_USER: slotkeep
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-password
    tmpfs: [/tmp, "/run/postgresql:uid=999"]
    shm_size: 1g
    stop_grace_period: 2m
    volumes:
      - ./deploy/helm/slotkeep/files/postgresql.conf:/etc/postgresql.conf:ro
      - secrets:/run/secrets:ro
      - postgres:/var/lib/postgresql/data
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, slotkeep, --timeout, "10"]

  nats:
    <<: *server
    image: ${NATS_IMAGE:-nats:2.15-alpine}
    command: [nats-server, --config, /run/secrets/nats.conf, --jetstream, --store_dir, /data, --http_port, "8222"]
    volumes:
      - secrets:/run/secrets:ro
      - nats:/data
    ports: ["127.0.0.1:${NATS_PORT:-14222}:4222"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:8222/healthz"]

  prometheus:
    <<: *server
    profiles: [observability]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    volumes:
      - ./deploy/observability/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/observability/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *server
    profiles: [observability]
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/slotkeep.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/observability/grafana-datasources.yml:/etc/grafana/provisioning/datasources/slotkeep.yml:ro
      - ./deploy/observability/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/slotkeep.yml:ro
      - ./deploy/observability/dashboard.json:/etc/grafana/dashboards/slotkeep.json:ro
      - secrets:/run/secrets:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:3000/api/health"]

  jaeger:
    <<: *server
    profiles: [observability]
    image: ${JAEGER_IMAGE:-jaegertracing/all-in-one:1.72.0}
    environment:
      COLLECTOR_OTLP_GRPC_HOST_PORT: 0.0.0.0:4317
      MEMORY_MAX_TRACES: "20000"
    ports: ["127.0.0.1:${JAEGER_PORT:-16686}:16686"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:14269/"]

# Each network has a store of its own.
volumes:
  postgres:
    name: ${COMPOSE_PROJECT_NAME}_${SLOTKEEP_NETWORK:-simulated}_postgres
  nats:
    name: ${COMPOSE_PROJECT_NAME}_${SLOTKEEP_NETWORK:-simulated}_nats
  files:
    name: ${COMPOSE_PROJECT_NAME}_${SLOTKEEP_NETWORK:-simulated}_files
  secrets:
    name: ${COMPOSE_PROJECT_NAME}_${SLOTKEEP_NETWORK:-simulated}_secrets
  prometheus:
    name: ${COMPOSE_PROJECT_NAME}_${SLOTKEEP_NETWORK:-simulated}_prometheus
  grafana:
    name: ${COMPOSE_PROJECT_NAME}_${SLOTKEEP_NETWORK:-simulated}_grafana
