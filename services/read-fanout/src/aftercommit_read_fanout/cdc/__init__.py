"""Debezium change events in, receipts out. No I/O."""
