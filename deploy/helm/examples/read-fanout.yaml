service: read-fanout
image:
  repository: images.example.com/aftercommit-read-fanout
# Keys: AFTERCOMMIT_REDIS_URL
existingSecret: read-fanout
env:
  AFTERCOMMIT_KAFKA_BOOTSTRAP: main-kafka-bootstrap.kafka.svc:9092
  AFTERCOMMIT_JWKS_URL: https://login.example.com/.well-known/jwks.json
  AFTERCOMMIT_JWT_ISSUER: https://login.example.com/
  AFTERCOMMIT_JWT_AUDIENCE: aftercommit
  AFTERCOMMIT_ALLOWED_ORIGINS: [https://app.example.com]
serviceMonitor:
  enabled: true
