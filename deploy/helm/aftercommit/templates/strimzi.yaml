{{- with .Values.strimzi.topics }}{{ if .enabled }}
{{- $settings := . }}
{{- $unused := deepCopy .overrides }}
{{- range ($.Files.Get "files/topics.yaml" | fromYaml).topics }}
{{- $topic := mergeOverwrite (deepCopy .) (get $settings.overrides .name | default dict) }}
{{- $_ := unset $unused .name }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: {{ $topic.name | lower | replace "_" "-" | quote }}
  labels:
    {{- include "aftercommit.labels" $ | nindent 4 }}
    strimzi.io/cluster: {{ required "Set strimzi.topics.cluster." $settings.cluster | quote }}
  annotations:
    # Strimzi deletes a topic's records together with its resource.
    helm.sh/resource-policy: keep
spec:
  topicName: {{ quote $topic.name }}
  partitions: {{ $topic.partitions }}
  replicas: {{ $settings.replicas }}
  config:
    {{- /* With 1, acks=all promises no more than one broker's disk. */}}
    {{- $config := merge $topic.config (dict "min.insync.replicas" (sub $settings.replicas 1 | max 1 | min 2)) }}
    {{- range $key, $value := $config }}
    {{ $key }}: {{ include "aftercommit.text" $value | quote }}
    {{- end }}
{{- end }}
{{- if $unused }}
{{- fail (printf "strimzi.topics.overrides names no topic of files/topics.yaml: %s" (keys $unused | join ", ")) }}
{{- end }}
{{- end }}{{ end }}

{{- with .Values.strimzi.connector }}{{ if .enabled }}
{{- $needed := list "database.hostname" "database.password" }}
{{- if eq .database "mysql" }}{{ $needed = append $needed "schema.history.internal.kafka.bootstrap.servers" }}{{ end }}
{{- range $key := $needed }}
{{- $_ := required (printf "Set %s in strimzi.connector.config." $key) (get $.Values.strimzi.connector.config $key) }}
{{- end }}
{{- $config := mergeOverwrite ($.Files.Get (printf "files/connectors/%s.json" .database) | fromJson) .config }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaConnector
metadata:
  name: {{ $.Release.Name }}
  labels:
    {{- include "aftercommit.labels" $ | nindent 4 }}
    strimzi.io/cluster: {{ required "Set strimzi.connector.cluster." .cluster | quote }}
spec:
  class: {{ get $config "connector.class" }}
  tasksMax: 1
  autoRestart:
    enabled: true
  config:
    {{- range $key, $value := omit $config "connector.class" }}
    {{ $key }}: {{ include "aftercommit.text" $value | quote }}
    {{- end }}
{{- end }}{{ end }}
