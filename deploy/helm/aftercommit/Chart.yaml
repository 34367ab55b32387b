apiVersion: v2
name: aftercommit
description: >-
  One Aftercommit service per release, or the topics, connector and alerts that they share
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
