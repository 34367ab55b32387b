"""A stand-in for Google's end of Firebase Cloud Messaging, for the local stack and the tests."""
