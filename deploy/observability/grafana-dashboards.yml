apiVersion: 1
providers:
  - name: Slotkeep
    type: file
    options: { path: /etc/grafana/dashboards }
