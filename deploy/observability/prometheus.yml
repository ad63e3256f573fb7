# For the observability profile of docker-compose.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: slotkeep
    # Each name resolves to all the replicas of its service.
    dns_sd_configs:
      - names: [signal, hydration, raw-persist, core-extract, console]
        type: A
        port: 7878
        refresh_interval: 15s
