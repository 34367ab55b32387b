service: outbox-worker
image:
  repository: images.example.com/aftercommit-outbox-worker
# Keys: AFTERCOMMIT_DATABASE_URL, AFTERCOMMIT_MONGO_URL, AFTERCOMMIT_S3_ACCESS_KEY,
# AFTERCOMMIT_S3_SECRET_KEY
existingSecret: outbox-worker
env:
  AFTERCOMMIT_KAFKA_BOOTSTRAP: main-kafka-bootstrap.kafka.svc:9092
  AFTERCOMMIT_S3_ALLOW: [documents/users/]
  AFTERCOMMIT_MONGO_ALLOW: [app.blocks]
serviceMonitor:
  enabled: true
keda:
  enabled: true
