# Prometheus alert rules, for a scrape job named "moongate". A critical alert means that devices
# are being failed now; a warning, that they will be or that some are.
groups:
  - name: moongate
    rules:
      - alert: MoongateDown
        expr: up{job="moongate"} == 0 or absent(up{job="moongate"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A gateway does not answer scrapes, or none is scraped.

      - alert: MoongateUnhealthy
        # By job, since each node of a cluster shows the verdict of all.
        expr: min by (job) (moongate_healthy) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The gateway finds itself unhealthy. `moongate ctl health` says why, and what to do.

      - alert: MoongateDevicesLost
        # By job, so that devices which move to another node do not count.
        expr: |
          sum by (job) (moongate_devices_online)
            < 0.5 * (sum by (job) (moongate_devices_online offset 30m) >= 20)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Fewer than half as many devices are online as 30 minutes ago.

      - alert: MoongateStoreFailing
        expr: moongate_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store cannot write. Its log has the disk's error.

      - alert: MoongateStoreDamaged
        expr: moongate_store_damaged_events > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Readers and sinks wait before damaged events. See `moongate ctl gaps`.

      - alert: MoongateStoreLostEvents
        expr: moongate_store_lost_events > 0 unless moongate_store_lost_events offset 1h > 0
        labels: {severity: critical}
        annotations:
          summary: The store started without its newest events. Its files were damaged or replaced.

      - alert: MoongateStoreRefusing
        expr: increase(moongate_store_refusals_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Events are refused, because the store is full, behind or failing.

      - alert: MoongateLoginsUnavailable
        expr: increase(moongate_authentications_total{result="unavailable"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Devices cannot log in, because the device service does not answer.

      - alert: MoongateStoreFilling
        expr: |
          predict_linear(moongate_store_room_bytes[6h], 86400) < 0
            or moongate_store_room_bytes < 0.2 * moongate_store_used_bytes
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The store is nearly full, or will be within a day. Look for a sink that lags.

      - alert: MoongateStoreBehind
        # A quarter of the default max_queue, at which events are refused.
        expr: moongate_store_queue_bytes > 16 * 2 ^ 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events come about as fast as the disk can take them, or faster.

      - alert: MoongateSinkStalled
        expr: |
          min_over_time(moongate_sink_lag_events[5m]) > 0
            and increase(moongate_sink_failures_total[5m]) > 0
            and increase(moongate_sink_delivered_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sink {{ $labels.sink }} fails to deliver. Its events wait in the store.

      - alert: MoongateSinkFallingBehind
        expr: moongate_sink_lag_events > 10000 and deriv(moongate_sink_lag_events[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The sink {{ $labels.sink }} takes events more slowly than they come.

      - alert: MoongateEventsSetAside
        expr: increase(moongate_sink_set_aside_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The sink {{ $labels.sink }} could never take some events. See `moongate ctl set-aside`.

      - alert: MoongateReloadFailed
        expr: |
          increase(moongate_reloads_total{result="failed"}[15m]) > 0
            unless ignoring (result) increase(moongate_reloads_total{result="ok"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A reload failed, so a restart may fail too. `moongate ctl status` has the cause.

      - alert: MoongateScriptErrors
        expr: |
          rate(moongate_refusals_total{code="internal"}[5m])
            > ignoring (code) 0.01 * rate(moongate_frames_read_total[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A script raises on more than 1% of frames. The `error` events hold them.

      - alert: MoongateWorkerReset
        expr: increase(moongate_worker_resets_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A stuck worker was reset, which closed its connections.

      - alert: MoongateThreadSaturated
        # The store starts a sync as soon as the last has ended, so under steady traffic it is
        # always busy, with ever larger batches. What shows that it is behind is its queue.
        expr: rate(moongate_busy_seconds_total{thread!="store"}[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The thread {{ $labels.thread }} is busy over 90% of the time.

      - alert: MoongateFramesWait
        expr: histogram_quantile(0.99, rate(moongate_queue_wait_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of frames wait over a second for their handler.

      - alert: MoongateDescriptorsLow
        expr: moongate_descriptors > 0.8 * moongate_descriptor_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 80% of the descriptor limit is in use.

      - alert: MoongateRefusingConnections
        expr: |
          increase(moongate_accepts_refused_total[2m]) > 0
            or increase(moongate_accept_errors_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: New connections are refused, for max_connections, descriptors or memory.

      - alert: MoongateClusterCutOff
        # Both are 0 on a gateway with no cluster.
        expr: moongate_cluster_connected == 0 and moongate_cluster_nodes > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A node cannot reach NATS. It serves its devices, but other nodes cannot reach them.

      - alert: MoongateClusterSplit
        expr: |
          (moongate_cluster_nodes and moongate_cluster_connected == 1)
            < on (job) group_left count by (job) (moongate_cluster_connected == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node sees fewer nodes than are connected. Check that they share one NATS cluster.
