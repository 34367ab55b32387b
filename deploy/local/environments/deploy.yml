channels: [conda-forge, nodefaults]
dependencies:
  - kubernetes-helm=4.2.0
  - docker-compose=5.5.1
