# For `promtool test rules`. Each test asks which alerts fire, so it also shows that no other does.
rule_files: [../../../conf/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy, healthy gateway with brief troubles raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="moongate"}', values: 1x10 0 1x50}
      - {series: 'moongate_devices_online{job="moongate",instance="a"}', values: 900x35 0x25}
      - {series: 'moongate_devices_online{job="moongate",instance="b"}', values: 100x35 990x25}
      - {series: 'moongate_healthy{job="moongate"}', values: 1x10 0 1x50}
      - {series: moongate_store_failing, values: 0x10 1 0x50}
      - {series: moongate_store_refusals_total, values: 0x10 50x50}
      - {series: moongate_store_room_bytes, values: 9000000-1000x60}
      - {series: moongate_store_used_bytes, values: 1000000+1000x60}
      - {series: 'moongate_sink_lag_events{sink="bus"}', values: 90000-1000x60}
      - {series: 'moongate_sink_failures_total{sink="bus"}', values: 0+1x60}
      - {series: 'moongate_sink_delivered_total{sink="bus"}', values: 0+2000x60}
      - {series: 'moongate_sink_set_aside_total{sink="bus"}', values: 3x60}
      - {series: 'moongate_reloads_total{result="failed"}', values: 0x10 1x50}
      - {series: 'moongate_reloads_total{result="ok"}', values: 0x10 1x50}
      - {series: 'moongate_refusals_total{code="internal"}', values: 0+5x60}
      - {series: 'moongate_refusals_total{code="unauthorized"}', values: 0+500x60}
      - {series: moongate_frames_read_total, values: 0+1000x60}
      - {series: moongate_worker_resets_total, values: 1x60}
      - {series: 'moongate_busy_seconds_total{thread="worker-0"}', values: 0+50x60}
      - {series: 'moongate_busy_seconds_total{thread="store"}', values: 0+60x60}
      - {series: moongate_store_queue_bytes, values: 50000x10 30000000 50000x50}
      - {series: 'moongate_authentications_total{result="unavailable"}', values: 0x10 50x50}
      - {series: 'moongate_authentications_total{result="wrong_secret"}', values: 0+5x60}
      - {series: 'moongate_queue_wait_seconds_bucket{le="0.524288"}', values: 0+995x60}
      - {series: 'moongate_queue_wait_seconds_bucket{le="2.097152"}', values: 0+1000x60}
      - {series: 'moongate_queue_wait_seconds_bucket{le="+Inf"}', values: 0+1000x60}
      - {series: moongate_descriptors, values: 790x60}
      - {series: moongate_descriptor_limit, values: 1000x60}
      - {series: moongate_accepts_refused_total, values: 0x10 50x50}
      - {series: moongate_cluster_connected, values: 0x60}
      - {series: moongate_cluster_nodes, values: 0x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MoongateDown"}', value: 1}

  - name: the verdict stays bad, on a node that has heard of it
    interval: 1m
    input_series:
      - {series: 'up{job="moongate"}', values: 1x10}
      - {series: 'moongate_healthy{job="moongate",instance="a"}', values: 1x5 0x5}
      - {series: 'moongate_healthy{job="moongate",instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="MoongateUnhealthy"}', value: 1}

  - name: a node dies and its devices do not come back
    interval: 1m
    input_series:
      - {series: 'up{job="moongate",instance="a"}', values: 1x35 0x25}
      - {series: 'up{job="moongate",instance="b"}', values: 1x60}
      - {series: 'moongate_devices_online{job="moongate",instance="a"}', values: 900x35 stale}
      - {series: 'moongate_devices_online{job="moongate",instance="b"}', values: 100x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="MoongateDown"}', value: 1}
          - {labels: '{alertname="MoongateDevicesLost"}', value: 1}

  - name: the disk fails
    interval: 1m
    input_series:
      - &up {series: 'up{job="moongate"}', values: 1x60}
      - {series: moongate_store_damaged_events, values: 17x60}
      - {series: moongate_store_lost_events, values: 3x10}
      - {series: moongate_store_failing, values: 1x10}
      - {series: moongate_store_refusals_total, values: 0+9x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MoongateStoreDamaged"}', value: 1}
          - {labels: '{alertname="MoongateStoreFailing"}', value: 1}
          - {labels: '{alertname="MoongateStoreLostEvents"}', value: 1}
          - {labels: '{alertname="MoongateStoreRefusing"}', value: 1}

  - name: a sink is down, so one store fills and another is full
    interval: 1m
    input_series:
      - *up
      - {series: 'moongate_sink_lag_events{sink="bus"}', values: 0+1000x60}
      - {series: 'moongate_sink_failures_total{sink="bus"}', values: 0+2x60}
      - {series: 'moongate_sink_delivered_total{sink="bus"}', values: 7x60}
      - {series: 'moongate_store_room_bytes{instance="a"}', values: 900000-1000x60}
      - {series: 'moongate_store_room_bytes{instance="b"}', values: 100x60}
      - {series: 'moongate_store_used_bytes{instance="b"}', values: 900x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="MoongateSinkStalled"}', value: 1}
          - {labels: '{alertname="MoongateSinkFallingBehind"}', value: 1}
          - {labels: '{alertname="MoongateStoreFilling"}', value: 2}

  - name: a bad deploy
    interval: 1m
    input_series:
      - *up
      - {series: 'moongate_reloads_total{result="failed"}', values: 0x5 1x10}
      - {series: 'moongate_reloads_total{result="ok"}', values: 4x15}
      - {series: 'moongate_refusals_total{code="internal"}', values: 0+20x15}
      - {series: moongate_frames_read_total, values: 0+1000x15}
      - {series: moongate_worker_resets_total, values: 0x5 1x10}
      - {series: 'moongate_sink_set_aside_total{sink="bus"}', values: 0x5 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MoongateReloadFailed"}', value: 1}
          - {labels: '{alertname="MoongateScriptErrors"}', value: 1}
          - {labels: '{alertname="MoongateWorkerReset"}', value: 1}
          - {labels: '{alertname="MoongateEventsSetAside"}', value: 1}

  - name: the fleet outgrows the gateway
    interval: 1m
    input_series:
      - *up
      - {series: 'moongate_busy_seconds_total{thread="worker-0"}', values: 0+59x20}
      - {series: moongate_store_queue_bytes, values: 30000000x20}
      - {series: 'moongate_authentications_total{result="unavailable"}', values: 0+5x20}
      - {series: 'moongate_queue_wait_seconds_bucket{le="0.524288"}', values: 0+900x20}
      - {series: 'moongate_queue_wait_seconds_bucket{le="2.097152"}', values: 0+1000x20}
      - {series: 'moongate_queue_wait_seconds_bucket{le="+Inf"}', values: 0+1000x20}
      - {series: moongate_descriptors, values: 810x20}
      - {series: moongate_descriptor_limit, values: 1000x20}
      - {series: 'moongate_accepts_refused_total{instance="a"}', values: 0+5x20}
      - {series: 'moongate_accept_errors_total{instance="b"}', values: 0+5x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MoongateThreadSaturated"}', value: 1}
          - {labels: '{alertname="MoongateStoreBehind"}', value: 1}
          - {labels: '{alertname="MoongateLoginsUnavailable"}', value: 1}
          - {labels: '{alertname="MoongateFramesWait"}', value: 1}
          - {labels: '{alertname="MoongateDescriptorsLow"}', value: 1}
          - {labels: '{alertname="MoongateRefusingConnections"}', value: 2}

  - name: one node of three is cut off, and the others are not blamed
    interval: 1m
    input_series:
      - *up
      - {series: 'moongate_cluster_connected{job="moongate",instance="a"}', values: 0x10}
      - {series: 'moongate_cluster_connected{job="moongate",instance="b"}', values: 1x10}
      - {series: 'moongate_cluster_connected{job="moongate",instance="c"}', values: 1x10}
      - {series: 'moongate_cluster_nodes{job="moongate",instance="a"}', values: 1x10}
      - {series: 'moongate_cluster_nodes{job="moongate",instance="b"}', values: 2x10}
      - {series: 'moongate_cluster_nodes{job="moongate",instance="c"}', values: 2x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MoongateClusterCutOff"}', value: 1}

  - name: two nodes are connected and do not see each other
    interval: 1m
    input_series:
      - *up
      - {series: 'moongate_cluster_connected{job="moongate",instance="a"}', values: 1x10}
      - {series: 'moongate_cluster_connected{job="moongate",instance="b"}', values: 1x10}
      - {series: 'moongate_cluster_nodes{job="moongate",instance="a"}', values: 1x10}
      - {series: 'moongate_cluster_nodes{job="moongate",instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MoongateClusterSplit"}', value: 2}
