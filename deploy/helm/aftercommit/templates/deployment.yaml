{{- with $service := include "aftercommit.service" . | fromJson }}{{ with $ }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aftercommit.labels" . | nindent 4 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "aftercommit.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "aftercommit.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "aftercommit.pod" . | nindent 6 }}
      serviceAccountName: {{ .Values.serviceAccount.name | default .Release.Name }}
      # The preStop pause, the drain, and the time to close connections after it.
      terminationGracePeriodSeconds: {{ .Values.env.AFTERCOMMIT_DRAIN_SECONDS | default 25 | addf 15 | ceil | int }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "aftercommit.selector" . | nindent 14 }}
      containers:
        - name: {{ .Values.service }}
          args: [run]
          {{- include "aftercommit.container" . | nindent 10 }}
          ports:
            - {name: ops, containerPort: 9100}
            {{- if $service.serves }}
            - {name: http, containerPort: 8080}
          lifecycle:
            # Proxies keep sending for a moment after the pod has left the Service.
            preStop:
              sleep: {seconds: 5}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: ops}
            periodSeconds: 2
            failureThreshold: 60
          # /livez ignores dependencies, so that their outage restarts nothing.
          livenessProbe:
            httpGet: {path: /livez, port: ops}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            # Sockets and most API calls work without these, so their outage must not empty the Service.
            httpGet:
              path: /readyz{{ if $service.serves }}?despite=kafka,consumer,s3{{ end }}
              port: ops
            periodSeconds: 5
            timeoutSeconds: 4
{{- if not .Values.serviceAccount.name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aftercommit.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aftercommit.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  # A dependency's outage makes every pod unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "aftercommit.selector" . | nindent 6 }}
{{- end }}
{{- end }}{{ end }}
