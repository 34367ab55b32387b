{{- with .Values.monitoring }}
{{- if .rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $.Release.Name }}
  labels: {{- merge (include "aftercommit.labels" $ | fromYaml) .ruleLabels | toYaml | nindent 4 }}
spec: {{- replace "docs/runbook.md#" (printf "%s#" .runbookUrl) .rules | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-dashboard
  labels: {{- merge (include "aftercommit.labels" $ | fromYaml) .dashboardLabels | toYaml | nindent 4 }}
data:
  aftercommit.json: {{ quote .dashboard }}
{{- end }}
{{- end }}
