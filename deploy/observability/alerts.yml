# Prometheus rules for Slotkeep; docs/monitoring.md says what each one means. One job is one store.
groups:
  - name: slotkeep
    rules:
      - alert: SlotkeepUnobserved
        expr: absent(slotkeep_store_readable) or max by (job) (slotkeep_store_readable) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No console reports the store's metrics, so most other alerts cannot fire.
      - alert: SlotkeepServiceMissing
        expr: max by (job, role) (slotkeep_replicas) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No process runs {{ $labels.role }}.
      - alert: SlotkeepNotReady
        expr: slotkeep_ready == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot work with PostgreSQL or NATS; its /readyz says why."
      - alert: SlotkeepStalled
        expr: max by (job) (changes(slotkeep_covered_slot[5m])) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Coverage has stopped advancing.
      - alert: SlotkeepLagging
        expr: max by (job) (slotkeep_slot_lag) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Coverage is {{ $value }} slots behind.
      - alert: SlotkeepWorkOverdue
        # A task may rightly wait for --hydration-deadline, an hour by default.
        expr: >-
          max by (job, work) (slotkeep_oldest_pending_seconds{work="extraction"}) > 300
          or max by (job, work) (slotkeep_oldest_pending_seconds{work="hydration"}) > 7200
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Work has waited {{ $value | humanizeDuration }} for {{ $labels.work }}.
      - alert: SlotkeepQueueNearlyFull
        expr: max by (job, role) (slotkeep_queue_depth_bytes / (slotkeep_queue_capacity_bytes > 0)) > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The stream in front of {{ $labels.role }} is {{ $value | humanizePercentage }} full.
      - alert: SlotkeepGapsNotMending
        # A few slots at the tip are always on their way, and a gap that shrinks is being mended.
        expr: >-
          max by (job, reason) (slotkeep_gap_slots{reason="unavailable"}) > 0
          or max by (job, reason) (
            slotkeep_gap_slots{reason="awaiting_repair"} > 300
            and delta(slotkeep_gap_slots{reason="awaiting_repair"}[15m]) >= 0
          )
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} slots stay {{ $labels.reason }}; see `slotkeep coverage`."
      - alert: SlotkeepProviderFailing
        expr: sum by (job, role) (increase(slotkeep_source_failures_total[2m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A stream or an RPC endpoint keeps failing {{ $labels.role }}; see `slotkeep status`.
      - alert: SlotkeepRpcCapNearlySpent
        expr: max by (job, endpoint) (slotkeep_rpc_calls_today / slotkeep_rpc_daily_cap) > 0.8
        labels: { severity: warning }
        annotations:
          summary: Endpoint {{ $labels.endpoint }} has used {{ $value | humanizePercentage }} of its daily cap.
      - alert: SlotkeepActorsRestarting
        expr: sum by (job, role) (increase(slotkeep_actor_restarts_total[15m])) > 2
        labels: { severity: warning }
        annotations:
          summary: Actors of {{ $labels.role }} keep failing; see its log.
      - alert: SlotkeepDeadLetters
        expr: max by (job) (slotkeep_open_dead_letters) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} dead letters need a person; see `slotkeep dead-letters`."
      - alert: SlotkeepConflicts
        expr: max by (job) (slotkeep_open_conflicts) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} conflicts need a person; see `slotkeep conflicts`."
      - alert: SlotkeepExtractionsFailed
        expr: max by (job) (slotkeep_open_failed_extractions) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} transactions could not be extracted; see ops.processing_ledger."
