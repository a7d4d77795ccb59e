# Each alert has an entry in docs/alerts.md, and tests in alerts_test.yml.
groups:
  - name: lapse
    rules:
      # Every other alert is silent about a node that cannot be scraped.
      - alert: LapseNodeDown
        expr: up{job=~"lapse.*"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          runbook: docs/alerts.md#lapsenodedown

      # An unknown lag is +Inf, so it counts.
      - alert: LapseReplicaLagging
        expr: lapse_replication_lag_seconds > 5
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} may be {{ $value | humanizeDuration }} behind its primary"
          runbook: docs/alerts.md#lapsereplicalagging

      # The link also counts as down during a full sync, which may rightly take long.
      - alert: LapseReplicationLinkDown
        expr: lapse_replication_link_up == 0 unless lapse_loading == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no link to its primary"
          runbook: docs/alerts.md#lapsereplicationlinkdown

      # A replica that keeps crashing loses its own count, so the sender's is checked too, less the
      # first sync of each replica.
      - alert: LapseRepeatedFullSyncs
        expr: |
          round(increase(lapse_syncs_received_total{kind="full"}[30m])) >= 3
          or
          round(increase(lapse_syncs_served_total{kind="full"}[30m]))
            >= ignoring (kind) group_left () (2 + max_over_time(lapse_connected_replicas[30m]))
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} took part in {{ $value }} full syncs in 30 minutes"
          runbook: docs/alerts.md#lapserepeatedfullsyncs

      - alert: LapseLogNotWritable
        expr: lapse_log_writable == 0
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot write its log"
          runbook: docs/alerts.md#lapselognotwritable

      # A cache that evicts is meant to be full, and the limit does not bind a replica.
      - alert: LapseMemoryNearLimit
        expr: |
          lapse_memory_used_bytes / (lapse_memory_limit_bytes > 0) > 0.9
          unless increase(lapse_evicted_keys_total[1h]) > 0
          unless on (job, instance) lapse_node_info{role="replica"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of maxmemory"
          runbook: docs/alerts.md#lapsememorynearlimit

      - alert: LapseNoPrimary
        expr: lapse_primary_missing == 1
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} knows of no primary that takes writes"
          runbook: docs/alerts.md#lapsenoprimary

      - alert: LapseEtcdFailing
        expr: lapse_etcd_failing == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot take part in elections"
          runbook: docs/alerts.md#lapseetcdfailing

      # The primary's own view, since it writes the list.
      - alert: LapseOnlyPrimaryInSync
        expr: |
          count by (job, instance) (lapse_member_in_sync) > 1
          and sum by (job, instance) (lapse_member_in_sync) == 1
          and on (job, instance) lapse_node_info{role="primary"}
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No replica of {{ $labels.instance }} is in sync, so none could take over"
          runbook: docs/alerts.md#lapseonlyprimaryinsync

      # A node that is out of touch with etcd has an old list.
      - alert: LapseMemberAbsent
        expr: |
          max by (job, member) (lapse_member_registered and on (job, instance) lapse_etcd_failing == 0) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.member }} is a member of {{ $labels.job }}, and holds no lease"
          runbook: docs/alerts.md#lapsememberabsent

      # Every node counts each election. `longest_log` has its own alert, and an operator causes the rest.
      - alert: LapseUnplannedElection
        expr: |
          max by (job, cause) (round(increase(lapse_elections_total{cause=~"lease_lapsed|restart"}[15m]))) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} held an election, for the cause {{ $labels.cause }}"
          runbook: docs/alerts.md#lapseunplannedelection

      # It follows a start of the nodes, often before any scrape could see a zero.
      - alert: LapseLongestLogElected
        expr: |
          max by (job) (
            lapse_elections_total{cause="longest_log"} > 0
            unless lapse_elections_total == lapse_elections_total offset 1h
          )
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} may have lost more writes than failover-max-loss-ms allows"
          runbook: docs/alerts.md#lapselongestlogelected

      # An old primary sets its writes aside as it starts, before any scrape could see a zero.
      - alert: LapseWritesSetAside
        expr: |
          lapse_set_aside_records_total > 0
          unless lapse_set_aside_records_total == lapse_set_aside_records_total offset 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has set aside {{ $value }} records that the primary lacks"
          runbook: docs/alerts.md#lapsewritessetaside
