channels: [conda-forge, nodefaults]
dependencies:
  - go-nocgo=1.26.3
