"""Keeps document thumbnails current."""
