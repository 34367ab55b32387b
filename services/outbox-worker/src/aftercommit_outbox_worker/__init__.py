"""Deletes S3 objects and MongoDB documents."""
