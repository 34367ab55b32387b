# promtool test rules alerts.test.yaml
# Each check lists all that fires, so a case also shows that no other rule does.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a service is down only once its last replica is, also when the targets vanish
    interval: 1m
    input_series:
      - series: up{job="aftercommit-scheduler", pod="a"}
        values: 1x5 0x4 stale
      - series: up{job="aftercommit-scheduler", pod="b"}
        values: 1x15 stale
      - series: up{job="other"}
        values: 0x30
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="AftercommitServiceDown"}', value: 1}]

  - name: gateways that are up do not hide that their consumers' release is down
    interval: 1m
    input_series:
      - series: up{job="aftercommit-read-fanout", service="gateways-ops"}
        values: 1x10
      - series: up{job="aftercommit-read-fanout", service="consumers-ops"}
        values: 1 0x9
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="AftercommitServiceDown"}', value: 1}]

  - name: one restart is not a crash loop, and three are
    interval: 1m
    input_series:
      - series: process_start_time_seconds{job="aftercommit-scheduler"}
        values: 1x9 2x9 3 4x5
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 23m
        exp_samples: [{labels: '{alertname="AftercommitCrashLooping"}', value: 1}]

  - name: a short outage of a dependency is ridden out
    interval: 1m
    input_series:
      - series: aftercommit_dependency_up{dependency="postgres"}
        values: 1 0 0 0 1 1 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="AftercommitDependencyDown"}', value: 1}]

  - name: a busy consumer may lag a little, but not a lot
    interval: 1m
    input_series:
      - series: aftercommit_kafka_lag{topic="t", partition="0"}
        values: 500x15 20000x15
      - series: aftercommit_kafka_records_total{topic="t"}
        values: 0+1000x31
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 28m
        exp_samples: [{labels: '{alertname="AftercommitConsumerLag"}', value: 1}]

  - name: a consumer that never handles its few records is stuck
    interval: 1m
    input_series:
      - series: aftercommit_kafka_lag{topic="t", partition="0"}
        values: 0x15 3x15
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 28m
        exp_samples: [{labels: '{alertname="AftercommitConsumerLag"}', value: 1}]

  - name: the very first dead letter alerts, the alert ends, and a later letter alerts again
    interval: 1m
    input_series:
      - series: aftercommit_dead_letters_total{topic="t"}
        values: _x5 1x60 2x5
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="AftercommitDeadLetters"}', value: 1}]
      - expr: *firing
        eval_time: 50m
        exp_samples: []
      - expr: *firing
        eval_time: 68m
        exp_samples: [{labels: '{alertname="AftercommitDeadLetters"}', value: 1}]

  - name: a row that stays due means a stalled outbox
    interval: 1m
    input_series:
      - series: aftercommit_outbox_oldest_due_seconds{outbox="messages"}
        values: 0 60 130 0 0+60x10
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="AftercommitOutboxStalled"}', value: 1}]

  - name: new FAILED rows alert until they are replayed, and old ones do not
    interval: 1m
    input_series:
      - series: aftercommit_outbox_failed_rows{outbox="messages"}
        values: 5x9 7x9 5x9
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="AftercommitOutboxFailures"}', value: 1}]
      - expr: *firing
        eval_time: 25m
        exp_samples: []

  - name: late pushes
    interval: 1m
    input_series:
      - series: aftercommit_push_lateness_seconds_bucket{le="1.0"}
        values: 0+100x50
      - series: aftercommit_push_lateness_seconds_bucket{le="300.0"}
        values: 0+100x20 2110+110x29
      - series: aftercommit_push_lateness_seconds_bucket{le="+Inf"}
        values: 0+100x20 2110+110x29
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="AftercommitPushesLate"}', value: 1}]

  - name: expired messages alert, and dismissed ones do not
    interval: 1m
    input_series:
      - series: aftercommit_messages_finished_total{status="EXPIRED"}
        values: 0x9 1x5
      - series: aftercommit_messages_finished_total{status="DISMISSED"}
        values: 0+5x15
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="AftercommitPushesExpiring"}', value: 1}]

  - name: an abandoned wait for intake
    interval: 1m
    input_series:
      - series: aftercommit_intake_waits_abandoned_total
        values: 0x9 1x5
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="AftercommitCancelsMayBeLate"}', value: 1}]

  - name: slow receipts
    interval: 1m
    input_series:
      - series: aftercommit_commit_to_socket_seconds_bucket{le="1.0"}
        values: 0+100x50
      - series: aftercommit_commit_to_socket_seconds_bucket{le="15.0"}
        values: 0+100x20 2110+110x29
      - series: aftercommit_commit_to_socket_seconds_bucket{le="+Inf"}
        values: 0+100x20 2110+110x29
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="AftercommitReceiptsSlow"}', value: 1}]

  - name: a full gateway alerts, and a refused origin does not
    interval: 1m
    input_series:
      - series: aftercommit_gateway_rejected_total{status="403"}
        values: 0+5x40
      - series: aftercommit_gateway_rejected_total{status="503"}
        values: 0x19 0+5x20
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="AftercommitGatewayFull"}', value: 1}]

  - name: a quick rebuild of Redis is routine
    interval: 1m
    input_series:
      - series: aftercommit_redis_rebuilding
        values: 0 1 1 0 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="AftercommitRedisRebuilding"}', value: 1}]

  - name: server errors count, and clients' errors do not
    interval: 1m
    input_series:
      - series: aftercommit_thumbnail_request_seconds_count{status="409"}
        values: 0+100x40
      - series: aftercommit_thumbnail_request_seconds_count{status="503"}
        values: 0x19 0+10x20
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 38m
        exp_samples: [{labels: '{alertname="AftercommitThumbnailErrors"}', value: 1}]

  - name: an image that stays undeleted
    interval: 1m
    input_series:
      - series: aftercommit_thumbnail_oldest_deletion_seconds
        values: 0+60x40
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 39m
        exp_samples: [{labels: '{alertname="AftercommitImagesNotDeleted"}', value: 1}]

  - name: only our own slot must be active, on the primary
    interval: 1m
    input_series:
      - series: pg_replication_slots_active{slot_name="aftercommit", instance="primary"}
        values: 1x9 0x10
      - series: pg_replication_slots_active{slot_name="aftercommit", instance="standby"}
        values: 0x20
      - series: pg_replication_slots_active{slot_name="other"}
        values: 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="AftercommitSlotInactive"}', value: 1}]

  - name: the slot's lag, as postgres_exporter names it
    interval: 1m
    input_series:
      - series: pg_replication_slots_pg_wal_lsn_diff{slot_name="aftercommit"}
        values: 0+100000000x30
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="AftercommitSlotLag"}', value: 1}]

  - name: the slot's lag, as CloudNativePG names it
    interval: 1m
    input_series:
      - series: cnpg_pg_replication_slots_pg_wal_lsn_diff{slot_name="aftercommit"}
        values: 0+100000000x30
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="AftercommitSlotLag"}', value: 1}]
