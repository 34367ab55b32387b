channels: [conda-forge, nodefaults]
dependencies:
  - mongodb=8.0.23
