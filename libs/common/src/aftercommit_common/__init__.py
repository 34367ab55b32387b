"""What the Aftercommit services share."""
