"""Turns Debezium changes into WebSocket read receipts."""
