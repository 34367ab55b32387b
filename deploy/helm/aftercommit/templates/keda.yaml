{{- if .Values.keda.enabled }}
{{- $service := include "aftercommit.service" . | fromJson }}
{{- if not $service.consumes }}
{{- fail "keda.enabled follows consumer lag, and this release consumes nothing." }}
{{- end }}
{{- $env := .Values.env }}
{{- $most := int .Values.keda.maxReplicas }}
{{- range (.Files.Get "files/topics.yaml" | fromYaml).topics }}
{{- if and (eq .name $service.input) (not $most) }}{{ $most = int .partitions }}{{ end }}
{{- end }}
{{- if gt (int .Values.keda.minReplicas) $most }}
{{- fail (printf "keda.minReplicas is above the most replicas, %d. Set keda.maxReplicas to the topic's partition count." $most) }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aftercommit.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ .Release.Name }}
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ $most }}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ include "aftercommit.text" $env.AFTERCOMMIT_KAFKA_BOOTSTRAP | replace "PLAINTEXT://" "" | nospace | quote }}
        consumerGroup: {{ $env.AFTERCOMMIT_KAFKA_GROUP | default (printf "aftercommit-%s" .Values.service) | quote }}
        topic: {{ get $env $service.inputSetting | default $service.input | quote }}
        lagThreshold: {{ int .Values.keda.lagThreshold | quote }}
        # As the consumer: a new group starts at the beginning.
        offsetResetPolicy: earliest
        # KEDA then also stops at the topic's real partition count.
        allowIdleConsumers: "false"
        # Lag that does not move is an outage, which more replicas would not help.
        excludePersistentLag: "true"
      {{- with .Values.keda.authenticationRef }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
