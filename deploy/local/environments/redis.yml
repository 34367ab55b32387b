channels: [conda-forge, nodefaults]
dependencies:
  - redis-server=8.8.0
