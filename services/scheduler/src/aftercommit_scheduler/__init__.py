"""Sends FCM pushes on time, and cancels them when a member leaves."""
