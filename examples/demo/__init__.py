"""Plays each service's story on the local stack, and checks all that it prints."""
