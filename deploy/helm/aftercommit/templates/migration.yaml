{{- if and (include "aftercommit.service" . | fromJson).migrates .Values.migration.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  labels: {{- include "aftercommit.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # A failed Job stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int .Values.migration.deadlineSeconds }}
  template:
    metadata:
      # Another name, which keeps this pod out of the Services and the disruption budget.
      {{- $name := dict "app.kubernetes.io/name" (printf "aftercommit-%s-migrate" .Values.service) }}
      labels: {{- merge $name (include "aftercommit.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "aftercommit.pod" . | nindent 6 }}
      # The release's own account does not exist before the first install.
      serviceAccountName: {{ .Values.serviceAccount.name | default "default" }}
      restartPolicy: Never
      containers:
        - name: migrate
          args: [migrate]
          {{- include "aftercommit.container" . | nindent 10 }}
{{- end }}
