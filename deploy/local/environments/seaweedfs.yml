channels: [conda-forge, nodefaults]
dependencies:
  - seaweedfs=4.18
