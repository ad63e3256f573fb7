# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a store that works, through short outages and while it mends a gap, raises nothing
    interval: 1m
    input_series:
      - { series: 'slotkeep_store_readable', values: 1x10 0 0 1x60 }
      - { series: 'slotkeep_ready', values: 1x10 0 0 1x60 }
      - { series: 'slotkeep_replicas{role="signal"}', values: 1x10 0 0 1x60 }
      - { series: 'slotkeep_covered_slot', values: 1000+150x70 }
      - { series: 'slotkeep_slot_lag', values: 2x10 900 400 2x60 }
      - { series: 'slotkeep_oldest_pending_seconds{work="hydration"}', values: 0+50x70 }
      - { series: 'slotkeep_oldest_pending_seconds{work="extraction"}', values: 1x70 }
      - { series: 'slotkeep_queue_depth_bytes{role="signal"}', values: 0x70 }
      - { series: 'slotkeep_queue_capacity_bytes{role="signal"}', values: 0x70 }
      - { series: 'slotkeep_gap_slots{reason="awaiting_repair"}', values: 90000-1000x70 }
      - { series: 'slotkeep_gap_slots{reason="awaiting_backfill"}', values: 5000x70 }
      - { series: 'slotkeep_gap_slots{reason="unavailable"}', values: 0x70 }
      - { series: 'slotkeep_source_failures_total{role="signal"}', values: 0x10 5 9x60 }
      - { series: 'slotkeep_actor_restarts_total{role="signal"}', values: 0x10 1x60 }
      - { series: 'slotkeep_rpc_calls_today{endpoint="uncapped"}', values: 0+9000x70 }
      - { series: 'slotkeep_open_dead_letters', values: 0x70 }
      - { series: 'slotkeep_open_conflicts', values: 0x70 }
      - { series: 'slotkeep_open_failed_extractions', values: 0x70 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[70m])
        eval_time: 70m
        exp_samples: []

  - name: nothing is scraped
    interval: 1m
    input_series:
      - { series: 'slotkeep_ready', values: 1x10 }
    promql_expr_test:
      - expr: count (ALERTS{alertname="SlotkeepUnobserved", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: the servers or the services go away
    interval: 1m
    input_series:
      - { series: 'slotkeep_store_readable{job="a", instance="1"}', values: 0x10 }
      - { series: 'slotkeep_store_readable{job="b", instance="1"}', values: 0x10 }
      - { series: 'slotkeep_store_readable{job="b", instance="2"}', values: 1x10 }
      - { series: 'slotkeep_ready{instance="1"}', values: 0x10 }
      - { series: 'slotkeep_ready{instance="2"}', values: 1x10 }
      - { series: 'slotkeep_replicas{role="signal"}', values: 2x10 }
      - { series: 'slotkeep_replicas{role="hydration"}', values: 0x10 }
      - { series: 'slotkeep_actor_restarts_total{role="raw-persist"}', values: 0+1x10 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="SlotkeepUnobserved", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{job="a"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="SlotkeepNotReady", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{instance="1"}', value: 1 }]
      - expr: count by (role) (ALERTS{alertname="SlotkeepServiceMissing", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{role="hydration"}', value: 1 }]
      - expr: count by (role) (ALERTS{alertname="SlotkeepActorsRestarting", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{role="raw-persist"}', value: 1 }]

  - name: the pipeline falls behind
    interval: 1m
    input_series:
      - { series: 'slotkeep_covered_slot', values: 1000+150x5 1750x20 }
      - { series: 'slotkeep_slot_lag', values: 0x5 0+150x20 }
      - { series: 'slotkeep_oldest_pending_seconds{work="extraction"}', values: 0+60x25 }
      - { series: 'slotkeep_oldest_pending_seconds{work="hydration"}', values: 7000+60x25 }
      - { series: 'slotkeep_queue_depth_bytes{role="raw-persist"}', values: 90x25 }
      - { series: 'slotkeep_queue_capacity_bytes{role="raw-persist"}', values: 100x25 }
      - { series: 'slotkeep_queue_depth_bytes{role="hydration"}', values: 70x25 }
      - { series: 'slotkeep_queue_capacity_bytes{role="hydration"}', values: 100x25 }
    promql_expr_test:
      - expr: count (ALERTS{alertname="SlotkeepStalled", alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: count (ALERTS{alertname="SlotkeepStalled", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count (ALERTS{alertname="SlotkeepLagging", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count by (work) (ALERTS{alertname="SlotkeepWorkOverdue", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{work="extraction"}', value: 1 }, { labels: '{work="hydration"}', value: 1 }]
      - expr: count by (role) (ALERTS{alertname="SlotkeepQueueNearlyFull", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{role="raw-persist"}', value: 1 }]

  - name: the providers fall short
    interval: 1m
    input_series:
      - { series: 'slotkeep_gap_slots{reason="unavailable"}', values: 1x40 }
      - { series: 'slotkeep_gap_slots{reason="awaiting_repair"}', values: 500x40 }
      - { series: 'slotkeep_source_failures_total{role="signal"}', values: 0+20x40 }
      - { series: 'slotkeep_rpc_calls_today{endpoint="small"}', values: 0+25x40 }
      - { series: 'slotkeep_rpc_daily_cap{endpoint="small"}', values: 1000x40 }
      - { series: 'slotkeep_rpc_calls_today{endpoint="large"}', values: 0+25x40 }
      - { series: 'slotkeep_rpc_daily_cap{endpoint="large"}', values: 9000x40 }
    promql_expr_test:
      - expr: count by (reason) (ALERTS{alertname="SlotkeepGapsNotMending", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{ labels: '{reason="unavailable"}', value: 1 }, { labels: '{reason="awaiting_repair"}', value: 1 }]
      - expr: count by (role) (ALERTS{alertname="SlotkeepProviderFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{role="signal"}', value: 1 }]
      - expr: count by (endpoint) (ALERTS{alertname="SlotkeepRpcCapNearlySpent", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{ labels: '{endpoint="small"}', value: 1 }]

  - name: a person is needed, and comes
    interval: 1m
    input_series:
      - { series: 'slotkeep_open_dead_letters', values: 3x10 0x5 }
      - { series: 'slotkeep_open_conflicts', values: 1x10 0x5 }
      - { series: 'slotkeep_open_failed_extractions', values: 1x10 0x5 }
    promql_expr_test:
      - expr: count (ALERTS{alertname="SlotkeepDeadLetters", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count (ALERTS{alertname="SlotkeepConflicts", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count (ALERTS{alertname="SlotkeepExtractionsFailed", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{}', value: 1 }]
      - expr: count (ALERTS{alertname="SlotkeepDeadLetters", alertstate="firing"})
        eval_time: 12m
        exp_samples: []
