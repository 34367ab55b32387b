# What this release holds: read-fanout, scheduler, thumbnail or outbox-worker, so that each is
# upgraded and rolled back on its own; or `shared`, for the `strimzi` and `monitoring` sections.
service: ""

image:
  # Required: where you pushed the image built from services/<service>/Dockerfile.
  repository: ""
  # The default is the chart's appVersion. A digest, if given, wins.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Settings that are not secret (docs/settings.md). AFTERCOMMIT_KAFKA_BOOTSTRAP is required.
env: {}
# A Secret whose keys are settings too, such as AFTERCOMMIT_DATABASE_URL. The chart makes no Secret.
existingSecret: ""
# Secrets to mount, each at /secrets/<name>/: for NAME_FILE settings, a CA or FCM's credentials.
secretFiles: []

# Ignored when keda.enabled.
replicas: 2
resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 1Gi

serviceAccount:
  # An existing account to use. Left empty, the release makes its own.
  name: ""
  # For workload identity.
  annotations: {}

podAnnotations: {}
podLabels: {}
# The images are for x86-64. Your own keys are added to this one.
nodeSelector:
  kubernetes.io/arch: amd64
tolerations: []
affinity: {}
priorityClassName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Runs `migrate` before each install and upgrade. read-fanout has no schema, and gets no Job.
migration:
  enabled: true
  deadlineSeconds: 600

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The Service in front of the gateway or the thumbnail API. Point your Ingress or route at it.
http:
  type: ClusterIP
  port: 80
  annotations: {}

serviceMonitor:
  enabled: false
  interval: 30s
  # Those by which your Prometheus selects, such as `release: kube-prometheus-stack`.
  labels: {}

# Scales on the consumer group's lag, to no more replicas than the input topic has partitions.
keda:
  enabled: false
  minReplicas: 2
  # 0 means the partition count in files/. Set it if you made the topic with another.
  maxReplicas: 0
  # Records of lag per replica.
  lagThreshold: 5000
  # A TriggerAuthentication, for Kafka with SASL or TLS.
  authenticationRef: ""

# For `service: shared`. Install that release in the namespace that Strimzi watches.
strimzi:
  topics:
    enabled: false
    # The name of your Kafka resource.
    cluster: ""
    replicas: 3
    # Other names or partition counts, by default name:
    #   notification.commands: {name: prod.notification.commands, partitions: 24}
    overrides: {}
  connector:
    enabled: false
    # The name of your KafkaConnect resource, whose image must hold Debezium.
    cluster: ""
    database: postgres
    # Merged over the settings in files/. The database's address and account are required.
    config: {}

# For `service: shared`. Pass the files of deploy/monitoring/ with --set-file.
monitoring:
  rules: ""
  # As serviceMonitor.labels, for the PrometheusRule.
  ruleLabels: {}
  # Where your copy of docs/runbook.md is served. Each alert links to its entry there.
  runbookUrl: docs/runbook.md
  dashboard: ""
  dashboardLabels:
    grafana_dashboard: "1"
