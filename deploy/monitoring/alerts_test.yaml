# promtool test rules deploy/monitoring/alerts_test.yaml
#
# A series has a sample a minute: "0x9 1x20" is 0 until 9m, and 1 from 10m to 30m.
rule_files: [alerts.yaml]

tests:
  - name: nothing fires in a healthy cluster, through a restart and passing faults
    interval: 1m
    input_series:
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="backlog"}', values: 20x60 }
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="open_transaction"}', values: 600x60 }
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="throttled"}', values: 0x9 30 90 0x48 }
      - { series: 'firn_upload_interval_seconds{job="firn",instance="a"}', values: 0x29 30x30 }
      - { series: 'firn_groups_exposure_seconds{job="firn",instance="a"}', values: 50x29 10x9 45 10x19 }
      - { series: 'firn_cold_objects_unreadable{job="firn",instance="a",reason="missing"}', values: 0x60 }
      - { series: 'firn_cold_objects_unreadable{job="firn",instance="a",reason="stalled"}', values: 0x9 3 0x49 }
      - { series: 'firn_bucket_usable{job="firn",instance="a"}', values: 1x9 0 0 1x48 }
      - { series: 'firn_bucket_objects_damaged{job="firn",instance="a"}', values: 0x9 1 0x49 }
      - { series: 'firn_bucket_mends_total{job="firn",instance="a"}', values: 2x60 }
      # Early eviction is at work on the first disk, and the second fills quickly but has room.
      - { series: 'firn_disk_total_bytes{job="firn",instance="a",dir="/1"}', values: 1000x60 }
      - { series: 'firn_disk_free_bytes{job="firn",instance="a",dir="/1"}', values: 100x60 }
      - { series: 'firn_disk_total_bytes{job="firn",instance="a",dir="/2"}', values: 1000x60 }
      - { series: 'firn_disk_free_bytes{job="firn",instance="a",dir="/2"}', values: 900-10x60 }
      - { series: 'firn_disk_full{job="firn",instance="a",dir="/1"}', values: 0x60 }
      - { series: 'firn_disk_damage_total{job="firn",instance="a"}', values: 2x60 }
      - { series: 'process_start_time_seconds{job="firn",instance="a"}', values: -7200x60 }
      - { series: 'firn_cluster_partitions_offline{job="firn",instance="a"}', values: 0x19 1 0x39 }
      - { series: 'firn_partitions_under_min_isr{job="firn",instance="a"}', values: 0x19 1 0x39 }
      - { series: 'firn_partitions_under_replicated{job="firn",instance="a"}', values: 0x19 5x5 0x34 }
      - { series: 'firn_cluster_brokers{job="firn",instance="a"}', values: 3x60 }
      - { series: 'firn_cluster_brokers_live{job="firn",instance="a"}', values: 3x19 2x2 3x37 }
      - { series: 'up{job="firn",instance="b"}', values: 1x19 0x2 1x37 }
      - { series: 'firn_build_info{job="firn",instance="b",version="v1"}', values: 1x19 stale _x2 1x37 }
      - { series: 'firn_etcd_usable{job="firn",instance="b"}', values: 1x19 stale _x3 1x36 }
      - { series: 'up{job="other",instance="c"}', values: 0x60 }
      - { series: 'up{job="firn-etcd",instance="d"}', values: 1x60 }
      - { series: 'firn_etcd_usable{job="firn",instance="a"}', values: 1x29 0 1x29 }
      - { series: 'firn_etcd_database_bytes{job="firn",instance="a"}', values: 70x60 }
      - { series: 'firn_etcd_quota_bytes{job="firn",instance="a"}', values: 100x60 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: [] }

  - name: records miss the upload interval under two leaders, and later the groups' offsets do
    interval: 1m
    input_series:
      - { series: 'firn_upload_interval_seconds{job="firn",instance="a"}', values: 5x30 }
      - { series: 'firn_upload_interval_seconds{job="firn",instance="b"}', values: 5x30 }
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="backlog"}', values: 0x9 60 0x19 }
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="b",reason="rate_limit"}', values: 0x10 120 180 0x17 }
      - { series: 'firn_groups_exposure_seconds{job="firn",instance="a"}', values: 0x19 30x10 }
    alert_rule_test:
      - { alertname: FirnUploadOverdue, eval_time: 11m, exp_alerts: [] }
      - alertname: FirnUploadOverdue
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn }
            exp_annotations:
              summary: The bucket of firn is 3m 0s behind, past remote.upload.interval.ms
              description: &overdue The loss of every disk would now take more than that setting allows. 'firn tier status' has the partitions and the cause.
      - { alertname: FirnUploadOverdue, eval_time: 13m, exp_alerts: [] }
      - alertname: FirnUploadOverdue
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn }
            exp_annotations:
              summary: The bucket of firn is 30s behind, past remote.upload.interval.ms
              description: *overdue

  - name: of two damaged objects, one is mended
    interval: 1m
    input_series:
      - { series: 'firn_bucket_objects_damaged{job="firn",instance="a"}', values: 0x4 2 1x20 }
      - { series: 'firn_bucket_mends_total{job="firn",instance="a"}', values: 0x5 1x20 }
    alert_rule_test:
      - { alertname: FirnBucketDamaged, eval_time: 6m, exp_alerts: [] }
      - alertname: FirnBucketDamaged
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn, instance: a }
            exp_annotations:
              summary: a cannot mend 1 of the bucket's objects
              description: They are missing or damaged. 'firn tier status' says why, and 'firn tier verify --deep' what it costs.
      - alertname: FirnBucketMended
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a }
            exp_annotations:
              summary: a has replaced an object that the bucket lost or damaged
              description: Nothing was lost this time. Run 'firn tier verify --deep', and find what changes the bucket.

  - name: the store stalls, and comes back
    interval: 1m
    input_series:
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="stalled"}', values: 0x9 60+60x9 0x9 }
    alert_rule_test:
      - { alertname: FirnUploadStalled, eval_time: 14m, exp_alerts: [] }
      - alertname: FirnUploadStalled
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, reason: stalled }
            exp_annotations:
              summary: "Uploads from a are held up: stalled"
              description: &FirnUploadStalled Segments that are not uploaded cannot be evicted. 'firn tier status' has the partitions and the error.
      - { alertname: FirnUploadStalled, eval_time: 20m, exp_alerts: [] }

  - name: one outage keeps changing its reason
    interval: 1m
    input_series:
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="stalled"}', values: 60 0 0 0 0 0 420 0 0 0 }
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="unreachable"}', values: 0 120 180 0 0 0 0 480 540 0 }
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="error"}', values: 0 0 0 240 300 360 0 0 0 0 }
    alert_rule_test:
      - { alertname: FirnUploadStalled, eval_time: 4m, exp_alerts: [] }
      - alertname: FirnUploadStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, reason: stalled }
            exp_annotations:
              summary: "Uploads from a are held up: stalled"
              description: *FirnUploadStalled
      - alertname: FirnUploadStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, reason: stalled }
            exp_annotations:
              summary: "Uploads from a are held up: stalled"
              description: *FirnUploadStalled
          - exp_labels: { severity: warning, job: firn, instance: a, reason: unreachable }
            exp_annotations:
              summary: "Uploads from a are held up: unreachable"
              description: *FirnUploadStalled
          - exp_labels: { severity: warning, job: firn, instance: a, reason: error }
            exp_annotations:
              summary: "Uploads from a are held up: error"
              description: *FirnUploadStalled
      - { alertname: FirnUploadStalled, eval_time: 9m, exp_alerts: [] }

  - name: an old backlog meets the rate limit now and then
    interval: 1m
    input_series:
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="backlog"}', values: 1000 1000 0 0 0 1000 }
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="rate_limit"}', values: 0 0 1000 1000 1000 0 }
    alert_rule_test:
      - alertname: FirnUploadStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, reason: backlog }
            exp_annotations:
              summary: "Uploads from a are held up: backlog"
              description: *FirnUploadStalled

  - name: a transaction hangs
    interval: 1m
    input_series:
      - { series: 'firn_upload_waiting_seconds{job="firn",instance="a",reason="open_transaction"}', values: 0+60x30 }
    alert_rule_test:
      - { alertname: FirnUploadStalled, eval_time: 20m, exp_alerts: [] }
      - alertname: FirnUploadStalled
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, reason: open_transaction }
            exp_annotations:
              summary: "Uploads from a are held up: open_transaction"
              description: *FirnUploadStalled

  - name: an object is gone, and its reader gives up
    interval: 1m
    input_series:
      - { series: 'firn_cold_objects_unreadable{job="firn",instance="a",reason="missing"}', values: 0x4 1 0x24 }
    alert_rule_test:
      - { alertname: FirnColdObjectUnreadable, eval_time: 6m, exp_alerts: [] }
      - alertname: FirnColdObjectUnreadable
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn, instance: a, reason: missing }
            exp_annotations:
              summary: "a cannot read 1 of the bucket's objects: missing"
              description: &FirnColdObjectUnreadable Consumers wait at those offsets. The broker's log names the object.
      - { alertname: FirnColdObjectUnreadable, eval_time: 22m, exp_alerts: [] }

  - name: reads fail for a while, for reasons that take turns
    interval: 1m
    input_series:
      - { series: 'firn_cold_objects_unreadable{job="firn",instance="a",reason="denied"}', values: 4 0 4 0 4 0 }
      - { series: 'firn_cold_objects_unreadable{job="firn",instance="a",reason="error"}', values: 0 4 0 4 0 0 }
    alert_rule_test:
      - alertname: FirnColdObjectUnreadable
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn, instance: a, reason: denied }
            exp_annotations:
              summary: "a cannot read 4 of the bucket's objects: denied"
              description: *FirnColdObjectUnreadable
      - { alertname: FirnColdObjectUnreadable, eval_time: 5m, exp_alerts: [] }

  - name: the bucket is down
    interval: 1m
    input_series:
      - { series: 'firn_bucket_usable{job="firn",instance="a"}', values: 0x5 }
    alert_rule_test:
      - { alertname: FirnBucketUnusable, eval_time: 4m, exp_alerts: [] }
      - alertname: FirnBucketUnusable
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a }
            exp_annotations:
              summary: "a cannot use its bucket"
              description: It serves what is on disk. 'firn tier status' says what is wrong.

  - name: a disk stays nearly full
    interval: 1m
    input_series:
      - { series: 'firn_disk_total_bytes{job="firn",instance="a",dir="/data"}', values: 1000x10 }
      - { series: 'firn_disk_free_bytes{job="firn",instance="a",dir="/data"}', values: 70x10 }
    alert_rule_test:
      - { alertname: FirnDiskFilling, eval_time: 9m, exp_alerts: [] }
      - alertname: FirnDiskFilling
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, dir: /data }
            exp_annotations:
              summary: "The disk of /data on a is filling: 7% is free"
              description: &FirnDiskFilling Once it is full, produce is refused. See whether uploads are held up, or lower a topic's retention.

  - name: a disk will be full within two hours
    interval: 1m
    input_series:
      - { series: 'firn_disk_total_bytes{job="firn",instance="a",dir="/data"}', values: 1000x30 }
      - { series: 'firn_disk_free_bytes{job="firn",instance="a",dir="/data"}', values: 300-5x30 }
    alert_rule_test:
      - { alertname: FirnDiskFilling, eval_time: 20m, exp_alerts: [] }
      - alertname: FirnDiskFilling
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, dir: /data }
            exp_annotations:
              summary: "The disk of /data on a is filling: 19% is free"
              description: *FirnDiskFilling

  - name: a disk is full
    interval: 1m
    input_series:
      - { series: 'firn_disk_full{job="firn",instance="a",dir="/data"}', values: 0 1 1 }
    alert_rule_test:
      - { alertname: FirnDiskFull, eval_time: 1m, exp_alerts: [] }
      - alertname: FirnDiskFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn, instance: a, dir: /data }
            exp_annotations:
              summary: "The disk of /data on a is full"
              description: Produce to it is refused until there is room.

  - name: a segment is damaged
    interval: 1m
    input_series:
      - { series: 'firn_disk_damage_total{job="firn",instance="a"}', values: 0 0 1 }
    alert_rule_test:
      - { alertname: FirnDiskDamaged, eval_time: 1m, exp_alerts: [] }
      - alertname: FirnDiskDamaged
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a }
            exp_annotations:
              summary: "a has found a damaged segment on disk"
              description: &FirnDiskDamaged The disk may be failing. The broker's log names the file.

  - name: recovery finds a damaged segment
    interval: 1m
    input_series:
      - { series: 'firn_disk_damage_total{job="firn",instance="a"}', values: 1x60 }
      - { series: 'process_start_time_seconds{job="firn",instance="a"}', values: 0x60 }
    alert_rule_test:
      - alertname: FirnDiskDamaged
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a }
            exp_annotations:
              summary: "a has found a damaged segment on disk"
              description: *FirnDiskDamaged
      - { alertname: FirnDiskDamaged, eval_time: 1h, exp_alerts: [] }

  - name: two brokers report the same offline partitions
    interval: 1m
    input_series:
      - { series: 'firn_cluster_partitions_offline{job="firn",instance="a"}', values: 0 2 2 }
      - { series: 'firn_cluster_partitions_offline{job="firn",instance="b"}', values: 0 2 2 }
    alert_rule_test:
      - { alertname: FirnPartitionOffline, eval_time: 1m, exp_alerts: [] }
      - alertname: FirnPartitionOffline
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn }
            exp_annotations:
              summary: "2 of the partitions of firn have no leader"
              description: They can be neither read nor written. 'firn cluster status' names the brokers that they wait for.

  - name: two leaders are short of their minimum
    interval: 1m
    input_series:
      - { series: 'firn_partitions_under_min_isr{job="firn",instance="a"}', values: 0 1 1 }
      - { series: 'firn_partitions_under_min_isr{job="firn",instance="b"}', values: 0 2 2 }
    alert_rule_test:
      - { alertname: FirnUnderMinISR, eval_time: 1m, exp_alerts: [] }
      - alertname: FirnUnderMinISR
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn }
            exp_annotations:
              summary: "3 of the partitions of firn are under min.insync.replicas"
              description: Writes with acks=all are refused. 'firn cluster status' names the brokers that are out of sync.

  - name: under-replicated partitions change their leader
    interval: 1m
    input_series:
      - { series: 'firn_partitions_under_replicated{job="firn",instance="a"}', values: 4x4 0x5 }
      - { series: 'firn_partitions_under_replicated{job="firn",instance="b"}', values: 0x4 4x5 }
    alert_rule_test:
      - { alertname: FirnUnderReplicated, eval_time: 9m, exp_alerts: [] }
      - alertname: FirnUnderReplicated
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn }
            exp_annotations:
              summary: "4 of the partitions of firn are under-replicated"
              description: The next failure may stop writes. 'firn cluster status' names the brokers that are out of sync.

  - name: a broker dies
    interval: 1m
    input_series:
      - { series: 'firn_cluster_brokers{job="firn",instance="a"}', values: 3x6 }
      - { series: 'firn_cluster_brokers_live{job="firn",instance="a"}', values: 3 2x5 }
      - { series: 'up{job="firn",instance="a"}', values: 1x6 }
      - { series: 'up{job="firn",instance="b"}', values: 1 0x5 }
    alert_rule_test:
      - { alertname: FirnBrokerDown, eval_time: 5m, exp_alerts: [] }
      - alertname: FirnBrokerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn }
            exp_annotations:
              summary: "firn is missing 1 of its brokers"
              description: "'firn cluster status' names them. Start them, or drain and remove them."
      - { alertname: FirnBrokerNotReady, eval_time: 5m, exp_alerts: [] }
      - alertname: FirnBrokerNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn, instance: b }
            exp_annotations:
              summary: "b is not ready, or does not answer Prometheus"
              description: &FirnBrokerNotReady The broker's log says what it waits for, or why it stopped. No other alert covers its disks and uploads meanwhile.

  - name: a broker starts again and again, and is never ready
    interval: 1m
    input_series:
      - { series: 'up{job="firn",instance="a"}', values: 1 1 0 1 0 1 }
      - { series: 'firn_build_info{job="firn",instance="a",version="v1"}', values: 1 1 stale 1 stale 1 }
    alert_rule_test:
      - alertname: FirnBrokerNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn, instance: a }
            exp_annotations:
              summary: "a is not ready, or does not answer Prometheus"
              description: *FirnBrokerNotReady

  - name: service discovery forgets the last broker
    interval: 1m
    input_series:
      - { series: 'up{job="firn",instance="a"}', values: 1 stale }
    alert_rule_test:
      - { alertname: FirnNotScraped, eval_time: 5m, exp_alerts: [] }
      - alertname: FirnNotScraped
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Prometheus knows of no broker
              description: Service discovery lists none, or no job's name begins with "firn".

  - name: one broker is cut off from etcd
    interval: 1m
    input_series:
      - { series: 'firn_etcd_usable{job="firn",instance="a"}', values: 1 0 0 }
      - { series: 'firn_etcd_usable{job="firn",instance="b"}', values: 1 1 1 }
    alert_rule_test:
      - { alertname: FirnEtcdUnreachable, eval_time: 1m, exp_alerts: [] }
      - alertname: FirnEtcdUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn, instance: a }
            exp_annotations:
              summary: "etcd is out of the reach of a, or full"
              description: Leaders go on serving, but none can be replaced. Stop no broker. 'firn cluster status' says which it is.

  - name: etcd grows
    interval: 1m
    input_series:
      - { series: 'firn_etcd_database_bytes{job="firn",instance="a"}', values: 80+1x6 }
      - { series: 'firn_etcd_quota_bytes{job="firn",instance="a"}', values: 100x6 }
    alert_rule_test:
      - { alertname: FirnEtcdNearlyFull, eval_time: 5m, exp_alerts: [] }
      - alertname: FirnEtcdNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn }
            exp_annotations:
              summary: "The etcd of firn is at 86% of its quota"
              description: At the quota it refuses writes. Defragment it, and see that its history is compacted.

  # The test's clock begins at 0, and two weeks are 1209600 seconds.
  - name: a certificate comes within two weeks of its end, and is renewed
    interval: 1m
    input_series:
      - { series: 'firn_certificate_expiry_timestamp_seconds{job="firn",instance="a",listener="SSL"}', values: 1209630x9 7776000x5 }
      - { series: 'firn_certificate_expiry_timestamp_seconds{job="firn",instance="a",listener="http"}', values: 7776000x15 }
    alert_rule_test:
      - { alertname: FirnCertificateExpiring, eval_time: 5m, exp_alerts: [] }
      - alertname: FirnCertificateExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, listener: SSL }
            exp_annotations:
              summary: The certificate of SSL on a has less than two weeks left
              description: Once it expires, clients and other brokers refuse it. Replace the key store's file, which needs no restart.
      - { alertname: FirnCertificateExpiring, eval_time: 10m, exp_alerts: [] }

  - name: one key store is half written for a moment, and another for good
    interval: 1m
    input_series:
      - { series: 'firn_certificate_stale{job="firn",instance="a",listener="SSL"}', values: 0 1x6 }
      - { series: 'firn_certificate_stale{job="firn",instance="b",listener="SSL"}', values: 0 1 0x5 }
    alert_rule_test:
      - { alertname: FirnCertificateNotReloaded, eval_time: 5m, exp_alerts: [] }
      - alertname: FirnCertificateNotReloaded
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: firn, instance: a, listener: SSL }
            exp_annotations:
              summary: A key or trust store of SSL on a cannot be used
              description: The broker goes on with the last good one, and may not start again. Its log says what is wrong with the file.
