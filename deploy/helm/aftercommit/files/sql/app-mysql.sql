-- The example application's table: one row per message and recipient.
-- Run it in the database `chat`. Safe to repeat.
CREATE TABLE IF NOT EXISTS message_read_status (
    read_no     BIGINT AUTO_INCREMENT PRIMARY KEY,
    room_no     BIGINT NOT NULL,
    message_no  BIGINT NOT NULL,
    public_uuid BINARY(16),
    is_read     BIT(1) NOT NULL DEFAULT 0,
    batch_in    BIGINT,
    INDEX reader (room_no, public_uuid, message_no)
);
