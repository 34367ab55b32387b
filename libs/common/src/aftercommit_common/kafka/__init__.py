"""The Kafka adapter: batches in, at least once, and acknowledged batches out."""

from aftercommit_common.kafka.adapter import Kafka
from aftercommit_common.records import DeadLetter, Handler, Outgoing, Partition, Record

__all__ = ["DeadLetter", "Handler", "Kafka", "Outgoing", "Partition", "Record"]
