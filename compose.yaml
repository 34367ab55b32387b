# The whole system on one machine, to try it out. docs/deploy.md has the commands and the ports.
name: aftercommit

x-hardened: &hardened
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-tool: &tool
  <<: *hardened
  build: {context: ., dockerfile: deploy/compose/tools.Dockerfile}
  volumes: ["state:/state"]
  init: true

x-service-image: &service-image
  <<: *hardened
  # Faust has no wheel for ARM Linux, so an ARM machine emulates these images.
  platform: linux/amd64
  volumes: ["state:/state:ro"]

# Each image has its own health check, which asks /readyz.
x-service: &service
  <<: *service-image
  restart: unless-stopped
  stop_grace_period: 35s

x-migration: &migration
  <<: *service-image
  command: [migrate]
  healthcheck: {disable: true}
  depends_on:
    setup: &done {condition: service_completed_successfully}

x-check: &check {interval: 5s, timeout: 20s, retries: 5, start_period: 180s}
x-healthy: &healthy {condition: service_healthy}

x-kafka-settings: &kafka-settings
  AFTERCOMMIT_KAFKA_BOOTSTRAP: kafka:9092
x-client-settings: &client-settings
  AFTERCOMMIT_JWT_SECRET_FILE: /state/jwt-secret
  AFTERCOMMIT_ALLOWED_ORIGINS: http://127.0.0.1:18000,http://localhost:18000
x-s3-settings: &s3-settings
  AFTERCOMMIT_S3_ENDPOINT: http://s3:8333
  AFTERCOMMIT_S3_ACCESS_KEY: aftercommit
  AFTERCOMMIT_S3_SECRET_KEY_FILE: /state/s3-secret

services:
  # The four services. They publish no port, so --scale works on each.

  read-fanout:
    <<: *service
    build: {context: ., dockerfile: services/read-fanout/Dockerfile}
    scale: 2
    environment:
      <<: [*kafka-settings, *client-settings]
      AFTERCOMMIT_REDIS_URL: redis://redis:6379
    depends_on: {setup: *done, redis: *healthy}

  scheduler:
    <<: *service
    build: &scheduler-image {context: ., dockerfile: services/scheduler/Dockerfile}
    environment: &scheduler-settings
      <<: *kafka-settings
      AFTERCOMMIT_DATABASE_URL_FILE: /state/scheduler-url
      AFTERCOMMIT_FCM_CREDENTIALS: /state/service-account.json
      AFTERCOMMIT_FCM_ENDPOINT: http://fcm:8085
    depends_on: {scheduler-migrate: *done, fcm: *healthy}

  thumbnail:
    <<: *service
    build: &thumbnail-image {context: ., dockerfile: services/thumbnail/Dockerfile}
    environment: &thumbnail-settings
      <<: [*kafka-settings, *client-settings, *s3-settings]
      AFTERCOMMIT_DATABASE_URL_FILE: /state/thumbnail-url
      AFTERCOMMIT_S3_BUCKET: aftercommit
      AFTERCOMMIT_S3_PUBLIC_ENDPOINT: http://127.0.0.1:18333
    depends_on: {thumbnail-migrate: *done}

  outbox-worker:
    <<: *service
    build: &outbox-worker-image {context: ., dockerfile: services/outbox-worker/Dockerfile}
    environment: &outbox-worker-settings
      <<: [*kafka-settings, *s3-settings]
      AFTERCOMMIT_DATABASE_URL_FILE: /state/outbox_worker-url
      AFTERCOMMIT_S3_ALLOW: aftercommit/users/
      AFTERCOMMIT_MONGO_URL: mongodb://mongo:27017
      AFTERCOMMIT_MONGO_ALLOW: app.blocks
    depends_on: {outbox-worker-migrate: *done, mongo: *healthy}

  # Steps that run once at each start, and are safe to repeat.

  secrets:
    <<: *tool
    command: [python, -m, deploy.compose, secrets]

  setup:
    <<: *tool
    command: [python, -m, deploy.compose, setup]
    depends_on: {kafka: *healthy, connect: *healthy, postgres: *healthy, s3: *healthy}

  scheduler-migrate:
    <<: *migration
    build: *scheduler-image
    environment: *scheduler-settings

  thumbnail-migrate:
    <<: *migration
    build: *thumbnail-image
    environment: *thumbnail-settings

  outbox-worker-migrate:
    <<: *migration
    build: *outbox-worker-image
    environment: *outbox-worker-settings

  # The way in. The page and the demo share its network, so that 127.0.0.1:<port> means the same
  # to them as to your browser, also inside a presigned URL.

  edge:
    <<: *hardened
    image: nginx:1.30-alpine
    user: nginx
    entrypoint: [nginx, -e, stderr]
    volumes: ["./deploy/compose/edge.conf:/etc/nginx/nginx.conf:ro"]
    restart: unless-stopped
    ports:
      - 127.0.0.1:18000:8000
      - 127.0.0.1:18080:18080
      - 127.0.0.1:18081:18081
      - 127.0.0.1:18085:18085
      - 127.0.0.1:18333:18333
      - 127.0.0.1:19092:19092
      - 127.0.0.1:15432:15432
      - 127.0.0.1:17017:17017
    healthcheck: {<<: *check, test: [CMD, test, -s, /tmp/nginx.pid]}

  page:
    <<: *tool
    command: [python, -m, examples.page, --port, "18000", --env, /state/env]
    network_mode: service:edge
    restart: unless-stopped
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:18000')"]
    depends_on:
      edge: {<<: *healthy, restart: true}
      read-fanout: *healthy
      scheduler: *healthy
      thumbnail: *healthy
      outbox-worker: *healthy

  demo:
    <<: *tool
    profiles: [demo]
    command: [python, -m, examples.demo, --env, /state/env]
    network_mode: service:edge
    depends_on: {page: *healthy}

  # What a real deployment already has.

  fcm:
    <<: *tool
    command: >-
      python -m fcm_standin --host 0.0.0.0 --port 8085 --public-url http://fcm:8085
      --write-credentials /state/service-account.json
    restart: unless-stopped
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8085/_count')"]
    depends_on: {secrets: *done}

  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:9092,EDGE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:9092,EDGE://127.0.0.1:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,EDGE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_HEAP_OPTS: -Xmx768m
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *check
      interval: 20s
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]

  connect:
    build: {context: ., dockerfile: deploy/compose/connect.Dockerfile}
    restart: unless-stopped
    environment:
      KAFKA_HEAP_OPTS: -Xmx768m
    healthcheck: {<<: *check, test: [CMD, busybox, wget, -qO-, "http://127.0.0.1:8083/health"]}
    depends_on: {kafka: *healthy}

  postgres:
    image: postgres:18.6
    command: [postgres, -c, wal_level=logical]
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD_FILE: /state/postgres-secret
    volumes: ["postgres:/var/lib/postgresql", "state:/state:ro"]
    # Over TCP, because the server that initialises the data listens on a socket only.
    healthcheck: {<<: *check, test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]}
    depends_on: {secrets: *done}

  redis:
    image: redis:8.8.0
    command: [redis-server, --appendonly, "yes"]
    restart: unless-stopped
    volumes: ["redis:/data"]
    healthcheck: {<<: *check, test: [CMD, redis-cli, -e, ping]}

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only S3 checks credentials, so the master, volume and filer stay on loopback.
    command: >-
      server -filer -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=0.0.0.0
      -s3.config=/state/s3.json -s3.port.iceberg=0 -master.telemetry=false
      -master.volumePreallocate=false -volume.max=100 -volume.preStopSeconds=0
    restart: unless-stopped
    volumes: ["s3:/data", "state:/state:ro"]
    # S3 answers before the volume server has joined, when nothing can be stored yet.
    healthcheck:
      <<: *check
      test: wget -qO- http://127.0.0.1:8333/status && wget -qO- http://127.0.0.1:9333/dir/assign
    depends_on: {secrets: *done}

  mongo:
    image: mongo:8.0.23
    command: [mongod, --quiet, --wiredTigerCacheSizeGB, "0.5"]
    restart: unless-stopped
    environment:
      # The image's value turns on an allocator cache with which it will not start on Linux 6.19+.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    volumes: ["mongo:/data/db"]
    # The image's mongosh would report usage to its maker.
    healthcheck: {<<: *check, test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/27017"]}

volumes:
  state:
  kafka:
  postgres:
  redis:
  s3:
  mongo:
