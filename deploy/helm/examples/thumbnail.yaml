service: thumbnail
image:
  repository: images.example.com/aftercommit-thumbnail
# Keys: AFTERCOMMIT_DATABASE_URL, AFTERCOMMIT_S3_ACCESS_KEY, AFTERCOMMIT_S3_SECRET_KEY
existingSecret: thumbnail
env:
  AFTERCOMMIT_KAFKA_BOOTSTRAP: main-kafka-bootstrap.kafka.svc:9092
  AFTERCOMMIT_JWKS_URL: https://login.example.com/.well-known/jwks.json
  AFTERCOMMIT_JWT_ISSUER: https://login.example.com/
  AFTERCOMMIT_JWT_AUDIENCE: aftercommit
  AFTERCOMMIT_ALLOWED_ORIGINS: [https://app.example.com]
  AFTERCOMMIT_S3_BUCKET: documents
serviceMonitor:
  enabled: true
