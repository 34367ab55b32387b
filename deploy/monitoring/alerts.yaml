# Prometheus rules. They expect job="aftercommit-<service>", and group by `namespace` if it exists.
groups:
  - name: aftercommit
    rules:
      - alert: AftercommitServiceDown
        # The first part remembers a service whose pods, and so whose targets, are all gone.
        # `service`, which a ServiceMonitor adds, tells read-fanout's consumers from its gateways.
        expr: |
          group by (namespace, job, service) (last_over_time(up{job=~"aftercommit-.+"}[6h]))
          unless on (namespace, job, service) up{job=~"aftercommit-.+"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ or $labels.service $labels.job }} is running."
          runbook_url: docs/runbook.md#aftercommitservicedown

      - alert: AftercommitCrashLooping
        expr: |
          max by (namespace, job) (
            changes(process_start_time_seconds{job=~"aftercommit-.+"}[30m])
          ) >= 3
        labels: {severity: warning}
        annotations:
          summary: "A replica of {{ $labels.job }} restarted {{ $value }} times in 30 minutes."
          runbook_url: docs/runbook.md#aftercommitcrashlooping

      - alert: AftercommitDependencyDown
        expr: min by (namespace, job, dependency) (aftercommit_dependency_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} is not ready because of {{ $labels.dependency }}."
          runbook_url: docs/runbook.md#aftercommitdependencydown

      - alert: AftercommitConsumerLag
        expr: |
          max by (namespace, job, topic) (aftercommit_kafka_lag) > 10000
          or
          max by (namespace, job, topic) (aftercommit_kafka_lag) > 0
          unless sum by (namespace, job, topic) (rate(aftercommit_kafka_records_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value }} records behind on a partition of {{ $labels.topic }}."
          runbook_url: docs/runbook.md#aftercommitconsumerlag

      - alert: AftercommitDeadLetters
        # increase() cannot see the increment with which a series begins.
        expr: |
          group by (namespace, job, topic) (
            increase(aftercommit_dead_letters_total[30m]) > 0
            or aftercommit_dead_letters_total > 0
            unless last_over_time(aftercommit_dead_letters_total[1h] offset 30m)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} refused records of {{ $labels.topic }}."
          runbook_url: docs/runbook.md#aftercommitdeadletters

      - alert: AftercommitOutboxStalled
        expr: max by (namespace, job, outbox) (aftercommit_outbox_oldest_due_seconds) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "A row of {{ $labels.outbox }} in {{ $labels.job }} has been due for {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#aftercommitoutboxstalled

      - alert: AftercommitOutboxFailures
        # Against the window's lowest, so that rows that can never be replayed do not alert for ever.
        expr: |
          max by (namespace, job, outbox) (aftercommit_outbox_failed_rows)
          - min by (namespace, job, outbox) (min_over_time(aftercommit_outbox_failed_rows[6h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} more rows of {{ $labels.outbox }} in {{ $labels.job }} are FAILED."
          runbook_url: docs/runbook.md#aftercommitoutboxfailures

      - alert: AftercommitPushesLate
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, le) (rate(aftercommit_push_lateness_seconds_bucket[5m]))
          ) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of pushes go out {{ $value | humanizeDuration }} or more late."
          runbook_url: docs/runbook.md#aftercommitpusheslate

      - alert: AftercommitPushesExpiring
        expr: |
          sum by (namespace, job) (
            increase(aftercommit_messages_finished_total{status="EXPIRED"}[30m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages expired before they could be sent.
          runbook_url: docs/runbook.md#aftercommitpushesexpiring

      - alert: AftercommitCancelsMayBeLate
        expr: sum by (namespace, job) (increase(aftercommit_intake_waits_abandoned_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The scheduler sent due messages while commands were still in Kafka.
          runbook_url: docs/runbook.md#aftercommitcancelsmaybelate

      - alert: AftercommitReceiptsSlow
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, le) (rate(aftercommit_commit_to_socket_seconds_bucket[5m]))
          ) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of read receipts take {{ $value | humanizeDuration }} or more from commit to socket."
          runbook_url: docs/runbook.md#aftercommitreceiptsslow

      - alert: AftercommitGatewayFull
        expr: sum by (namespace, job) (rate(aftercommit_gateway_rejected_total{status="503"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A gateway is at its socket limit, and turns clients away.
          runbook_url: docs/runbook.md#aftercommitgatewayfull

      - alert: AftercommitRedisRebuilding
        expr: max by (namespace, job) (aftercommit_redis_rebuilding) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis lost its data, and read-fanout has not finished rebuilding it.
          runbook_url: docs/runbook.md#aftercommitredisrebuilding

      - alert: AftercommitThumbnailErrors
        expr: |
          sum by (namespace, job) (rate(aftercommit_thumbnail_request_seconds_count{status=~"5.."}[5m]))
          / sum by (namespace, job) (rate(aftercommit_thumbnail_request_seconds_count[5m])) > 0.02
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of thumbnail API calls fail on the server."
          runbook_url: docs/runbook.md#aftercommitthumbnailerrors

      - alert: AftercommitImagesNotDeleted
        expr: max by (namespace, job) (aftercommit_thumbnail_oldest_deletion_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An image has waited {{ $value | humanizeDuration }} to be deleted."
          runbook_url: docs/runbook.md#aftercommitimagesnotdeleted

  # From postgres_exporter or CloudNativePG (cnpg_), on the application's database.
  - name: aftercommit-replication-slot
    rules:
      - alert: AftercommitSlotInactive
        expr: |
          max by (namespace, job, slot_name) (
            {__name__=~"(cnpg_)?pg_replication_slots_active", slot_name=~"aftercommit.*"}
          ) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Debezium is not reading the slot {{ $labels.slot_name }}. No read receipts flow."
          runbook_url: docs/runbook.md#aftercommitslotinactive

      - alert: AftercommitSlotLag
        expr: |
          max by (namespace, job, slot_name) (
            {__name__=~"(cnpg_)?pg_replication_slots_pg_wal_lsn_diff", slot_name=~"aftercommit.*"}
          ) > 2 ^ 30
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The slot {{ $labels.slot_name }} holds back {{ $value | humanize1024 }}B of WAL."
          runbook_url: docs/runbook.md#aftercommitslotlag
