{{- with $service := include "aftercommit.service" . | fromJson }}{{ with $ }}
# Probes and metrics have a Service of their own, so that exposing the other never exposes them.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-ops
  labels: {{- include "aftercommit.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "aftercommit.selector" . | nindent 4 }}
  ports:
    - {name: ops, port: 9100, targetPort: ops}
{{- if $service.serves }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aftercommit.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.http.annotations }}
spec:
  type: {{ .Values.http.type }}
  selector: {{- include "aftercommit.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- merge (include "aftercommit.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The alerts and the dashboard expect job="aftercommit-<service>".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "aftercommit.selector" . | nindent 6 }}
  endpoints:
    - {port: ops, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- end }}{{ end }}
