"""The fault suite: load and faults on the real stack, and a checker of what came out."""
