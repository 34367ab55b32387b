"""The programs that the services are measured against. Each runs in a process of its own."""
