channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13.9
  - uv=0.12.21
