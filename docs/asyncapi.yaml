# Generated from the code by `make docs`.
asyncapi: 3.0.0
info:
  title: Aftercommit's Kafka topics
  version: 0.1.0
  description: 'Record values are JSON in UTF-8, delivered at least once. Unknown fields are
    ignored. An id may be a string or an integer: 7 and "7" are the same. A `traceparent` header
    is passed on when tracing is on. These schemas give each message''s shape, and a service
    may refuse one that fits it, such as a time without an offset. A refused record goes to
    that service''s dead-letter topic with its cause.'
defaultContentType: application/json
channels:
  commands:
    address: notification.commands
    description: Keyed by group or member. AFTERCOMMIT_COMMANDS_TOPIC changes the name.
    messages:
      DeviceRegister:
        payload:
          $ref: '#/components/schemas/DeviceRegister'
      DeviceRemove:
        payload:
          $ref: '#/components/schemas/DeviceRemove'
      GroupJoin:
        payload:
          $ref: '#/components/schemas/GroupJoin'
      GroupLeave:
        payload:
          $ref: '#/components/schemas/GroupLeave'
      GroupClose:
        payload:
          $ref: '#/components/schemas/GroupClose'
      MemberWithdraw:
        payload:
          $ref: '#/components/schemas/MemberWithdraw'
      MessageSchedule:
        payload:
          $ref: '#/components/schemas/MessageSchedule'
      MessageCancel:
        payload:
          $ref: '#/components/schemas/MessageCancel'
  results:
    address: notification.results
    description: Keyed by message id. AFTERCOMMIT_RESULTS_TOPIC changes the name.
    messages:
      ResultMessage:
        payload:
          $ref: '#/components/schemas/ResultMessage'
  delete_requests:
    address: storage.delete.requests
    description: Any producer may ask. AFTERCOMMIT_DELETE_REQUESTS_TOPIC changes the name.
    messages:
      S3Delete:
        payload:
          $ref: '#/components/schemas/S3Delete'
      MongoDelete:
        payload:
          $ref: '#/components/schemas/MongoDelete'
  delete_results:
    address: storage.delete.results
    description: Keyed by request id. AFTERCOMMIT_DELETE_RESULTS_TOPIC changes the name.
    messages:
      DeleteResult:
        payload:
          $ref: '#/components/schemas/DeleteResult'
  member_events:
    address: member.events
    description: Keyed by member, and kept indefinitely. AFTERCOMMIT_MEMBER_EVENTS_TOPIC changes
      the name.
    messages:
      MemberWithdrawnMessage:
        payload:
          $ref: '#/components/schemas/MemberWithdrawnMessage'
      RoomLeftMessage:
        payload:
          $ref: '#/components/schemas/RoomLeftMessage'
  cdc:
    address: app.chat.message_read_status
    description: Debezium's change events, in any of its JSON forms. AFTERCOMMIT_CDC_TOPIC changes
      the name.
    messages: {}
operations:
  scheduler.receive.commands:
    action: receive
    channel:
      $ref: '#/channels/commands'
  scheduler.send.results:
    action: send
    channel:
      $ref: '#/channels/results'
  thumbnail.send.delete_requests:
    action: send
    channel:
      $ref: '#/channels/delete_requests'
  outbox-worker.receive.delete_requests:
    action: receive
    channel:
      $ref: '#/channels/delete_requests'
  thumbnail.receive.delete_results:
    action: receive
    channel:
      $ref: '#/channels/delete_results'
  outbox-worker.send.delete_results:
    action: send
    channel:
      $ref: '#/channels/delete_results'
  read-fanout.receive.member_events:
    action: receive
    channel:
      $ref: '#/channels/member_events'
  scheduler.receive.member_events:
    action: receive
    channel:
      $ref: '#/channels/member_events'
  thumbnail.receive.member_events:
    action: receive
    channel:
      $ref: '#/channels/member_events'
  read-fanout.receive.cdc:
    action: receive
    channel:
      $ref: '#/channels/cdc'
components:
  schemas:
    DeviceRegister:
      title: DeviceRegister
      description: Gives a device, named by `token` or `fid`, to the member. Any other member
        loses it.
      type: object
      properties:
        type:
          enum:
          - device.register
        member_id:
          anyOf:
          - type: string
          - type: integer
        token:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        fid:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        issued_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
      required:
      - type
      - member_id
    DeviceRemove:
      title: DeviceRemove
      description: Takes the device from the member, and unsubscribes it.
      type: object
      properties:
        type:
          enum:
          - device.remove
        member_id:
          anyOf:
          - type: string
          - type: integer
        token:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        fid:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        issued_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
      required:
      - type
      - member_id
    GroupJoin:
      title: GroupJoin
      description: Subscribes the member's devices to the group's FCM topic, which `topic` may
        name.
      type: object
      properties:
        type:
          enum:
          - group.join
        group_id:
          anyOf:
          - type: string
          - type: integer
        member_id:
          anyOf:
          - type: string
          - type: integer
        topic:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        issued_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
      required:
      - type
      - group_id
      - member_id
    GroupLeave:
      title: GroupLeave
      description: Unsubscribes the member, and dismisses the group's unsent messages about
        them.
      type: object
      properties:
        type:
          enum:
          - group.leave
        group_id:
          anyOf:
          - type: string
          - type: integer
        member_id:
          anyOf:
          - type: string
          - type: integer
        issued_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
      required:
      - type
      - group_id
      - member_id
    GroupClose:
      title: GroupClose
      description: Dismisses the group's unsent messages, and unsubscribes everyone.
      type: object
      properties:
        type:
          enum:
          - group.close
        group_id:
          anyOf:
          - type: string
          - type: integer
        issued_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
      required:
      - type
      - group_id
    MemberWithdraw:
      title: MemberWithdraw
      description: Leaves every group, dismisses messages to or about the member, and forgets
        their devices.
      type: object
      properties:
        type:
          enum:
          - member.withdraw
        member_id:
          anyOf:
          - type: string
          - type: integer
        issued_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
      required:
      - type
      - member_id
    MessageSchedule:
      title: MessageSchedule
      description: Sends a push to one of `group_id`, `member_id` and `topic`. The same id reschedules
        it.
      type: object
      properties:
        type:
          enum:
          - message.schedule
        message_id:
          anyOf:
          - type: string
          - type: integer
        group_id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
          default: null
        member_id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
          default: null
        topic:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        about_member_id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
          default: null
        send_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
        expires_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
        data:
          anyOf:
          - type: object
          - description: PHP's empty object.
            maxItems: 0
            type: array
          - type: 'null'
          default: null
        notification:
          anyOf:
          - type: object
          - description: PHP's empty object.
            maxItems: 0
            type: array
          - type: 'null'
          default: null
        priority:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        collapse_key:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        android:
          anyOf:
          - type: object
          - description: PHP's empty object.
            maxItems: 0
            type: array
          - type: 'null'
          default: null
        apns:
          anyOf:
          - type: object
          - description: PHP's empty object.
            maxItems: 0
            type: array
          - type: 'null'
          default: null
        webpush:
          anyOf:
          - type: object
          - description: PHP's empty object.
            maxItems: 0
            type: array
          - type: 'null'
          default: null
        issued_at:
          anyOf:
          - description: RFC 3339, with an offset.
            type: string
          - type: 'null'
          default: null
      required:
      - type
      - message_id
    MessageCancel:
      title: MessageCancel
      description: Dismisses the message, whenever it was issued and also if its schedule has
        not arrived.
      type: object
      properties:
        type:
          enum:
          - message.cancel
        message_id:
          anyOf:
          - type: string
          - type: integer
      required:
      - type
      - message_id
    ResultMessage:
      title: ResultMessage
      description: A message's final state, keyed by its id. It can be published more than once.
      type: object
      properties:
        message_id:
          type: string
        status:
          enum:
          - DISMISSED
          - DONE
          - EXPIRED
          - FAILED
        reason:
          anyOf:
          - type: string
          - type: 'null'
      required:
      - message_id
      - status
      - reason
    S3Delete:
      title: S3Delete
      description: Delete one object, with all of its versions.
      type: object
      properties:
        kind:
          enum:
          - s3
        bucket:
          type: string
          maxLength: 255
          minLength: 1
        key:
          description: The exact key, not URL-encoded.
          type: string
          minLength: 1
        request_id:
          anyOf:
          - type: string
          - type: integer
        not_before:
          description: RFC 3339 time with an offset. Nothing is deleted earlier.
          anyOf:
          - type: string
          - type: 'null'
          default: null
      required:
      - kind
      - bucket
      - key
      - request_id
    MongoDelete:
      title: MongoDelete
      description: Delete documents by `_id`.
      type: object
      properties:
        kind:
          enum:
          - mongo
        database:
          type: string
          maxLength: 255
          minLength: 1
        collections:
          description: 'Ids by collection: strings, integers, or objects with one key out of
            "$oid", "$uuid", "$numberLong" and "$numberInt".'
          type: object
          propertyNames:
            maxLength: 255
            minLength: 1
          additionalProperties:
            type: array
        request_id:
          anyOf:
          - type: string
          - type: integer
        not_before:
          description: RFC 3339 time with an offset. Nothing is deleted earlier.
          anyOf:
          - type: string
          - type: 'null'
          default: null
      required:
      - kind
      - database
      - collections
      - request_id
    DeleteResult:
      title: DeleteResult
      description: The answer to one request. It repeats the request's id and target as they
        were sent.
      type: object
      properties:
        request_id:
          anyOf:
          - type: string
          - type: integer
        status:
          enum:
          - DONE
          - FAILED
          default: FAILED
        error:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        kind:
          type: string
        bucket:
          type: string
        key:
          type: string
        database:
          type: string
        collections:
          type: object
          additionalProperties:
            type: array
      required:
      - request_id
    MemberWithdrawnMessage:
      title: MemberWithdrawnMessage
      description: A member has left the application. Everything of theirs from before this
        time goes.
      type: object
      properties:
        type:
          enum:
          - member.withdrawn
        member_id:
          anyOf:
          - type: string
          - type: integer
        public_uuid:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        issued_at:
          anyOf:
          - type: string
          - type: 'null'
          default: null
      required:
      - type
      - member_id
    RoomLeftMessage:
      title: RoomLeftMessage
      description: A member has left a room. Their earlier tokens no longer open it.
      type: object
      properties:
        type:
          enum:
          - room.left
        member_id:
          anyOf:
          - type: string
          - type: integer
        room_no:
          anyOf:
          - type: integer
          - type: string
        issued_at:
          anyOf:
          - type: string
          - type: 'null'
          default: null
      required:
      - type
      - member_id
      - room_no
