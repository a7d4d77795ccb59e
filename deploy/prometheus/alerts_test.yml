# promtool test rules deploy/prometheus/alerts_test.yml
rule_files:
  - alerts.yml
evaluation_interval: 15s

tests:
  - name: A node that stays silent alerts, and one that restarts does not
    interval: 15s
    input_series:
      - series: up{job="lapse", instance="silent"}
        values: 1 0x7 1x4
      - series: up{job="lapse", instance="restarted"}
        values: 1 1 1 1 0 0 1x6
    alert_rule_test:
      - {eval_time: 1m, alertname: LapseNodeDown, exp_alerts: []}
      - eval_time: 75s
        alertname: LapseNodeDown
        exp_alerts:
          - exp_labels: {severity: critical, job: lapse, instance: silent}
            exp_annotations:
              summary: silent does not answer
              runbook: docs/alerts.md#lapsenodedown
      - {eval_time: 3m, alertname: LapseNodeDown, exp_alerts: []}

  - name: Lag that lasts or is unknown alerts, and a spike or a small delay does not
    interval: 15s
    input_series:
      - series: lapse_replication_lag_seconds{job="lapse", instance="cut"}
        values: 0+15x6 0.03x5
      - series: lapse_replication_lag_seconds{job="lapse", instance="unknown"}
        values: 0.03 +Inf +Inf +Inf +Inf +Inf 0.03x6
      - series: lapse_replication_lag_seconds{job="lapse", instance="spike"}
        values: 0.03 0.03 0.03 20 20 20 0.03x6
      - series: lapse_replication_lag_seconds{job="lapse", instance="delayed"}
        values: 0.8x12
    alert_rule_test:
      - {eval_time: 1m, alertname: LapseReplicaLagging, exp_alerts: []}
      - eval_time: 75s
        alertname: LapseReplicaLagging
        exp_alerts:
          - exp_labels: {severity: warning, job: lapse, instance: cut}
            exp_annotations:
              summary: cut may be 1m 15s behind its primary
              runbook: docs/alerts.md#lapsereplicalagging
          - exp_labels: {severity: warning, job: lapse, instance: unknown}
            exp_annotations:
              summary: unknown may be +Inf behind its primary
              runbook: docs/alerts.md#lapsereplicalagging
      - {eval_time: 3m, alertname: LapseReplicaLagging, exp_alerts: []}

  - name: A link that stays down alerts, and a full sync does not
    interval: 15s
    input_series:
      - series: lapse_replication_link_up{job="lapse", instance="cut"}
        values: 1 0x7 1x4
      - series: lapse_loading{job="lapse", instance="cut"}
        values: 0x13
      - series: lapse_replication_link_up{job="lapse", instance="syncing"}
        values: 0x13
      - series: lapse_loading{job="lapse", instance="syncing"}
        values: 1x13
    alert_rule_test:
      - {eval_time: 1m, alertname: LapseReplicationLinkDown, exp_alerts: []}
      - eval_time: 75s
        alertname: LapseReplicationLinkDown
        exp_alerts:
          - exp_labels: {severity: critical, job: lapse, instance: cut}
            exp_annotations:
              summary: cut has no link to its primary
              runbook: docs/alerts.md#lapsereplicationlinkdown
      - {eval_time: 3m, alertname: LapseReplicationLinkDown, exp_alerts: []}

  - name: A replica's third full sync alerts, and resuming does not
    interval: 15s
    input_series:
      - series: lapse_syncs_received_total{job="lapse", instance="looping", kind="full"}
        values: 1x130 2x19 3x19 4x200
      - series: lapse_syncs_received_total{job="lapse", instance="resuming", kind="full"}
        values: 1x370
      - series: lapse_syncs_received_total{job="lapse", instance="resuming", kind="partial"}
        values: 0+1x370
    alert_rule_test:
      - {eval_time: 40m, alertname: LapseRepeatedFullSyncs, exp_alerts: []}
      - eval_time: 45m
        alertname: LapseRepeatedFullSyncs
        exp_alerts:
          - exp_labels: {severity: warning, job: lapse, instance: looping, kind: full}
            exp_annotations:
              summary: looping took part in 3 full syncs in 30 minutes
              runbook: docs/alerts.md#lapserepeatedfullsyncs
      - {eval_time: 90m, alertname: LapseRepeatedFullSyncs, exp_alerts: []}

  - name: A sender alerts for one replica that keeps starting over, but not for five new ones
    interval: 15s
    input_series:
      - series: lapse_syncs_served_total{job="lapse", instance="one", kind="full"}
        values: 0x130 1x19 2x19 3x200
      - series: lapse_connected_replicas{job="lapse", instance="one"}
        values: 1x370
      - series: lapse_syncs_served_total{job="lapse", instance="five", kind="full"}
        values: 0x130 5x240
      - series: lapse_connected_replicas{job="lapse", instance="five"}
        values: 0x130 5x240
    alert_rule_test:
      - {eval_time: 40m, alertname: LapseRepeatedFullSyncs, exp_alerts: []}
      - eval_time: 45m
        alertname: LapseRepeatedFullSyncs
        exp_alerts:
          - exp_labels: {severity: warning, job: lapse, instance: one, kind: full}
            exp_annotations:
              summary: one took part in 3 full syncs in 30 minutes
              runbook: docs/alerts.md#lapserepeatedfullsyncs
      - {eval_time: 90m, alertname: LapseRepeatedFullSyncs, exp_alerts: []}

  - name: A log that cannot be written alerts until it can
    interval: 15s
    input_series:
      - series: lapse_log_writable{job="lapse", instance="full-disk"}
        values: 1 0x3 1x4
      - series: lapse_log_writable{job="lapse", instance="sound"}
        values: 1x9
    alert_rule_test:
      - {eval_time: 15s, alertname: LapseLogNotWritable, exp_alerts: []}
      - eval_time: 30s
        alertname: LapseLogNotWritable
        exp_alerts:
          - exp_labels: {severity: critical, job: lapse, instance: full-disk}
            exp_annotations:
              summary: full-disk cannot write its log
              runbook: docs/alerts.md#lapselognotwritable
      - {eval_time: 2m, alertname: LapseLogNotWritable, exp_alerts: []}

  - name: Only a primary that nears its limit and evicts nothing alerts
    interval: 15s
    input_series:
      - series: lapse_memory_used_bytes{job="lapse", instance="filling"}
        values: 950x30 500x10
      - series: lapse_memory_limit_bytes{job="lapse", instance="filling"}
        values: 1000x40
      - series: lapse_evicted_keys_total{job="lapse", instance="filling"}
        values: 0x40
      - series: lapse_node_info{job="lapse", instance="filling", role="primary"}
        values: 1x40
      - series: lapse_memory_used_bytes{job="lapse", instance="roomy"}
        values: 890x40
      - series: lapse_memory_limit_bytes{job="lapse", instance="roomy"}
        values: 1000x40
      - series: lapse_memory_used_bytes{job="lapse", instance="unlimited"}
        values: 950x40
      - series: lapse_memory_limit_bytes{job="lapse", instance="unlimited"}
        values: 0x40
      - series: lapse_memory_used_bytes{job="lapse", instance="evicting"}
        values: 1000x40
      - series: lapse_memory_limit_bytes{job="lapse", instance="evicting"}
        values: 1000x40
      - series: lapse_evicted_keys_total{job="lapse", instance="evicting"}
        values: 0+10x40
      - series: lapse_memory_used_bytes{job="lapse", instance="replica"}
        values: 1000x40
      - series: lapse_memory_limit_bytes{job="lapse", instance="replica"}
        values: 1000x40
      - series: lapse_node_info{job="lapse", instance="replica", role="replica"}
        values: 1x40
    alert_rule_test:
      - {eval_time: 4m, alertname: LapseMemoryNearLimit, exp_alerts: []}
      - eval_time: 6m
        alertname: LapseMemoryNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, job: lapse, instance: filling}
            exp_annotations:
              summary: filling uses 95% of maxmemory
              runbook: docs/alerts.md#lapsememorynearlimit
      - {eval_time: 9m, alertname: LapseMemoryNearLimit, exp_alerts: []}

  - name: A cluster that stays without a primary alerts, and one that elects another does not
    interval: 15s
    input_series:
      - {series: 'lapse_primary_missing{job="lapse", instance="stuck"}', values: 0 1 1 1 0}
      - {series: 'lapse_primary_missing{job="lapse", instance="quick"}', values: 0 0 1 0 0}
    alert_rule_test:
      - eval_time: 30s
        alertname: LapseNoPrimary
        exp_alerts:
          - exp_labels: {severity: critical, job: lapse, instance: stuck}
            exp_annotations:
              summary: stuck knows of no primary that takes writes
              runbook: docs/alerts.md#lapsenoprimary
      - {eval_time: 1m, alertname: LapseNoPrimary, exp_alerts: []}

  - name: A node that stays out of etcd alerts, and one that changes its endpoint does not
    interval: 15s
    input_series:
      - {series: 'lapse_etcd_failing{job="lapse", instance="cut"}', values: 1x5 0}
      - {series: 'lapse_etcd_failing{job="lapse", instance="moved"}', values: 0 0 0 0 1 0 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: LapseEtcdFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: lapse, instance: cut}
            exp_annotations:
              summary: cut cannot take part in elections
              runbook: docs/alerts.md#lapseetcdfailing
      - {eval_time: 90s, alertname: LapseEtcdFailing, exp_alerts: []}

  - name: A primary that alone is in sync alerts, unless that is brief or it has no other member
    interval: 15s
    input_series:
      - {series: 'lapse_node_info{job="lapse", instance="a", role="primary"}', values: 1x8}
      - {series: 'lapse_member_in_sync{job="lapse", instance="a", member="a"}', values: 1x8}
      - {series: 'lapse_member_in_sync{job="lapse", instance="a", member="b"}', values: 0x5 1x2}
      - {series: 'lapse_node_info{job="lapse", instance="b", role="replica"}', values: 1x8}
      - {series: 'lapse_member_in_sync{job="lapse", instance="b", member="a"}', values: 1x8}
      - {series: 'lapse_member_in_sync{job="lapse", instance="b", member="b"}', values: 0x8}
      - {series: 'lapse_node_info{job="lapse-lone", instance="c", role="primary"}', values: 1x8}
      - {series: 'lapse_member_in_sync{job="lapse-lone", instance="c", member="c"}', values: 1x8}
    alert_rule_test:
      - {eval_time: 45s, alertname: LapseOnlyPrimaryInSync, exp_alerts: []}
      - eval_time: 1m
        alertname: LapseOnlyPrimaryInSync
        exp_alerts:
          - exp_labels: {severity: critical, job: lapse, instance: a}
            exp_annotations:
              summary: No replica of a is in sync, so none could take over
              runbook: docs/alerts.md#lapseonlyprimaryinsync
      - {eval_time: 2m, alertname: LapseOnlyPrimaryInSync, exp_alerts: []}

  - name: An absent member alerts until it is removed, whatever a node without etcd remembers
    interval: 1m
    input_series:
      - {series: 'lapse_etcd_failing{job="lapse", instance="a"}', values: 0x30}
      - {series: 'lapse_member_registered{job="lapse", instance="a", member="a"}', values: 1x30}
      - {series: 'lapse_member_registered{job="lapse", instance="a", member="c"}', values: 0x20 stale}
      - {series: 'lapse_etcd_failing{job="lapse", instance="b"}', values: 1x30}
      - {series: 'lapse_member_registered{job="lapse", instance="b", member="c"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: LapseMemberAbsent, exp_alerts: []}
      - eval_time: 16m
        alertname: LapseMemberAbsent
        exp_alerts:
          - exp_labels: {severity: warning, job: lapse, member: c}
            exp_annotations:
              summary: c is a member of lapse, and holds no lease
              runbook: docs/alerts.md#lapsememberabsent
      - {eval_time: 22m, alertname: LapseMemberAbsent, exp_alerts: []}

  - name: A win by the longest log alerts once for an hour, also if no zero was scraped
    interval: 1m
    input_series:
      - {series: 'lapse_elections_total{job="lapse", instance="a", cause="longest_log"}', values: 1x70}
      - {series: 'lapse_elections_total{job="lapse", instance="b", cause="longest_log"}', values: 1x70}
      - {series: 'lapse_elections_total{job="lapse-2", instance="c", cause="longest_log"}', values: 0x70}
      - {series: 'lapse_elections_total{job="lapse-2", instance="c", cause="first"}', values: 1x70}
    alert_rule_test:
      - eval_time: 1m
        alertname: LapseLongestLogElected
        exp_alerts:
          - exp_labels: {severity: critical, job: lapse}
            exp_annotations:
              summary: lapse may have lost more writes than failover-max-loss-ms allows
              runbook: docs/alerts.md#lapselongestlogelected
      - {eval_time: 65m, alertname: LapseLongestLogElected, exp_alerts: []}

  - name: A lapsed lease alerts once for its cluster, and a planned switch does not
    interval: 1m
    input_series:
      - {series: 'lapse_elections_total{job="lapse", instance="a", cause="lease_lapsed"}', values: 0 0 1x20}
      - {series: 'lapse_elections_total{job="lapse", instance="b", cause="lease_lapsed"}', values: 0 0 1x20}
      - {series: 'lapse_elections_total{job="lapse", instance="a", cause="planned"}', values: 0 1x21}
    alert_rule_test:
      - {eval_time: 1m, alertname: LapseUnplannedElection, exp_alerts: []}
      - eval_time: 3m
        alertname: LapseUnplannedElection
        exp_alerts:
          - exp_labels: {severity: warning, job: lapse, cause: lease_lapsed}
            exp_annotations:
              summary: lapse held an election, for the cause lease_lapsed
              runbook: docs/alerts.md#lapseunplannedelection
      - {eval_time: 20m, alertname: LapseUnplannedElection, exp_alerts: []}

  - name: Writes that were set aside alert for an hour, also if no zero was scraped
    interval: 1m
    input_series:
      - {series: 'lapse_set_aside_records_total{job="lapse", instance="old"}', values: 12x70}
      - {series: 'lapse_set_aside_records_total{job="lapse", instance="clean"}', values: 0x70}
    alert_rule_test:
      - eval_time: 1m
        alertname: LapseWritesSetAside
        exp_alerts:
          - exp_labels: {severity: warning, job: lapse, instance: old}
            exp_annotations:
              summary: old has set aside 12 records that the primary lacks
              runbook: docs/alerts.md#lapsewritessetaside
      - {eval_time: 65m, alertname: LapseWritesSetAside, exp_alerts: []}
