channels: [conda-forge, nodefaults]
dependencies:
  - openjdk=21.0.10
  - maven=3.9.16
