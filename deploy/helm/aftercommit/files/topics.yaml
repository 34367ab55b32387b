# Every topic of the suite. The chart, Compose and the local stack all read this file.
# A topic's partition count is the most replicas that can consume it.
topics:
  - name: app.chat.message_read_status
    partitions: 6
    config: {retention.ms: "604800000"}
  - name: notification.commands
    partitions: 6
    config: {retention.ms: "604800000"}
  - name: notification.results
    partitions: 6
    config: {retention.ms: "604800000"}
  - name: storage.delete.requests
    partitions: 6
    config: {retention.ms: "604800000"}
  - name: storage.delete.results
    partitions: 6
    config: {retention.ms: "604800000"}
  # Kept for ever: revocations are rebuilt from it.
  - name: member.events
    partitions: 3
    config: {retention.ms: "-1"}
  # A dead letter waits for a person, and holds a whole record plus its cause.
  - name: read-fanout.dead-letters
    partitions: 1
    config: {retention.ms: "2592000000", max.message.bytes: "8388608"}
  - name: scheduler.dead-letters
    partitions: 1
    config: {retention.ms: "2592000000", max.message.bytes: "8388608"}
  - name: thumbnail.dead-letters
    partitions: 1
    config: {retention.ms: "2592000000", max.message.bytes: "8388608"}
  - name: outbox-worker.dead-letters
    partitions: 1
    config: {retention.ms: "2592000000", max.message.bytes: "8388608"}
