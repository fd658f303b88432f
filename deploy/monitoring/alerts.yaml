# Prometheus's alert rules for Firn. docs/operations.md says what to do about each.
#
# Scrape each cluster as a job of its own, with a name that begins with "firn".
#
# An outage can change its reason at any time, and a new label starts an alert's wait
# afresh. So a reason is remembered for longer than the wait, while any other holds.
groups:
  - name: firn-tiering
    rules:
      # A fault counts at once. The other reasons are usual for a while after a roll.
      - alert: FirnUploadStalled
        expr: |
          max_over_time(firn_upload_waiting_seconds{reason!~"backlog|rate_limit|open_transaction"}[10m]) > 0
            and ignoring (reason) firn_upload_waiting_seconds{reason!~"backlog|rate_limit|open_transaction"} > 0
          or max_over_time(firn_upload_waiting_seconds[10m]) > 900
            and ignoring (reason) firn_upload_waiting_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Uploads from {{ $labels.instance }} are held up: {{ $labels.reason }}"
          description: Segments that are not uploaded cannot be evicted. 'firn tier status' has the partitions and the error.

      # By job, so that a change of leader does not start the wait afresh. The interval makes
      # no promise for the records behind an open transaction.
      - alert: FirnUploadOverdue
        expr: |
          max by (job) (
            max without (reason) (firn_upload_waiting_seconds{reason!="open_transaction"}) > (firn_upload_interval_seconds > 0)
            or firn_groups_exposure_seconds > (firn_upload_interval_seconds > 0)
          )
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The bucket of {{ $labels.job }} is {{ $value | humanizeDuration }} behind, past remote.upload.interval.ms"
          description: The loss of every disk would now take more than that setting allows. 'firn tier status' has the partitions and the cause.

      # An object that is lost stays so after its reader has given up.
      - alert: FirnColdObjectUnreadable
        expr: |
          max_over_time(firn_cold_objects_unreadable{reason=~"missing|damaged"}[15m]) > 0
          or max_over_time(firn_cold_objects_unreadable[5m]) > 0
            and ignoring (reason) firn_cold_objects_unreadable > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $value }} of the bucket's objects: {{ $labels.reason }}"
          description: Consumers wait at those offsets. The broker's log names the object.

      - alert: FirnBucketDamaged
        expr: firn_bucket_objects_damaged > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot mend {{ $value }} of the bucket's objects"
          description: They are missing or damaged. 'firn tier status' says why, and 'firn tier verify --deep' what it costs.

      - alert: FirnBucketMended
        expr: increase(firn_bucket_mends_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has replaced an object that the bucket lost or damaged"
          description: Nothing was lost this time. Run 'firn tier verify --deep', and find what changes the bucket.

      - alert: FirnBucketUnusable
        expr: firn_bucket_usable == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use its bucket"
          description: It serves what is on disk. 'firn tier status' says what is wrong.

  - name: firn-disks
    rules:
      # Early eviction holds a disk at 90%, so less than 8% is free only if that fails.
      - alert: FirnDiskFilling
        expr: |
          firn_disk_free_bytes / firn_disk_total_bytes < 0.08
          or firn_disk_free_bytes / firn_disk_total_bytes < 0.25 and predict_linear(firn_disk_free_bytes[30m], 2 * 3600) < 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.dir }} on {{ $labels.instance }} is filling: {{ $value | humanizePercentage }} is free"
          description: Once it is full, produce is refused. See whether uploads are held up, or lower a topic's retention.

      - alert: FirnDiskFull
        expr: firn_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The disk of {{ $labels.dir }} on {{ $labels.instance }} is full"
          description: Produce to it is refused until there is room.

      # What recovery finds is in the counter's first sample, and so is no increase.
      - alert: FirnDiskDamaged
        expr: |
          increase(firn_disk_damage_total[1h]) > 0
          or firn_disk_damage_total > 0 and time() - process_start_time_seconds < 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has found a damaged segment on disk"
          description: The disk may be failing. The broker's log names the file.

  - name: firn-cluster
    rules:
      - alert: FirnPartitionOffline
        expr: max by (job) (firn_cluster_partitions_offline) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} of the partitions of {{ $labels.job }} have no leader"
          description: They can be neither read nor written. 'firn cluster status' names the brokers that they wait for.

      # By job, so that a change of leader does not start the wait afresh.
      - alert: FirnUnderMinISR
        expr: sum by (job) (firn_partitions_under_min_isr) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} of the partitions of {{ $labels.job }} are under min.insync.replicas"
          description: Writes with acks=all are refused. 'firn cluster status' names the brokers that are out of sync.

      - alert: FirnUnderReplicated
        expr: sum by (job) (firn_partitions_under_replicated) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} of the partitions of {{ $labels.job }} are under-replicated"
          description: The next failure may stop writes. 'firn cluster status' names the brokers that are out of sync.

      # The other brokers miss one that service discovery has forgotten.
      - alert: FirnBrokerDown
        expr: max by (job) (firn_cluster_brokers - firn_cluster_brokers_live) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is missing {{ $value }} of its brokers"
          description: "'firn cluster status' names them. Start them, or drain and remove them."

      # Until it is ready a broker has only firn_build_info. One rule covers both
      # states, since a broker that keeps failing to start goes from one to the other.
      - alert: FirnBrokerNotReady
        expr: |
          up{job=~"firn.*"} == 0
          or up and on (job, instance) firn_build_info unless on (job, instance) firn_etcd_usable
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not ready, or does not answer Prometheus"
          description: The broker's log says what it waits for, or why it stopped. No other alert covers its disks and uploads meanwhile.

      - alert: FirnNotScraped
        expr: absent(up{job=~"firn.*"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus knows of no broker
          description: Service discovery lists none, or no job's name begins with "firn".

  - name: firn-etcd
    rules:
      - alert: FirnEtcdUnreachable
        expr: firn_etcd_usable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "etcd is out of the reach of {{ $labels.instance }}, or full"
          description: Leaders go on serving, but none can be replaced. Stop no broker. 'firn cluster status' says which it is.

      - alert: FirnEtcdNearlyFull
        expr: max by (job) (firn_etcd_database_bytes / firn_etcd_quota_bytes) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The etcd of {{ $labels.job }} is at {{ $value | humanizePercentage }} of its quota"
          description: At the quota it refuses writes. Defragment it, and see that its history is compacted.

  - name: firn-security
    rules:
      - alert: FirnCertificateExpiring
        expr: firn_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.listener }} on {{ $labels.instance }} has less than two weeks left"
          description: Once it expires, clients and other brokers refuse it. Replace the key store's file, which needs no restart.

      - alert: FirnCertificateNotReloaded
        expr: firn_certificate_stale == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A key or trust store of {{ $labels.listener }} on {{ $labels.instance }} cannot be used"
          description: The broker goes on with the last good one, and may not start again. Its log says what is wrong with the file.
