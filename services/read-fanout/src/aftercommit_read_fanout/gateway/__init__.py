"""The WebSocket side: from a room's Redis channel to its subscribers' sockets."""
