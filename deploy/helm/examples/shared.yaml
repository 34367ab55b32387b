service: shared
strimzi:
  topics:
    enabled: true
    cluster: main
  connector:
    enabled: true
    cluster: connect
    config:
      database.hostname: app-db.databases.svc
      database.dbname: app
      # Read by Connect's DirectoryConfigProvider from a mounted Secret.
      database.password: ${dir:/mnt/debezium:password}
monitoring:
  runbookUrl: https://git.example.com/aftercommit/docs/runbook.md
