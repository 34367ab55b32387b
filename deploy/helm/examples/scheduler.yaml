service: scheduler
image:
  repository: images.example.com/aftercommit-scheduler
# Keys: AFTERCOMMIT_DATABASE_URL
existingSecret: scheduler
env:
  AFTERCOMMIT_KAFKA_BOOTSTRAP: main-kafka-bootstrap.kafka.svc:9092
  AFTERCOMMIT_FCM_CREDENTIALS: /secrets/fcm/service-account.json
secretFiles: [fcm]
serviceMonitor:
  enabled: true
keda:
  enabled: true
