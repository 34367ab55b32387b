"""What read-fanout keeps in Redis."""
