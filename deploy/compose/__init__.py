"""The steps that compose.yaml runs before the services start."""
