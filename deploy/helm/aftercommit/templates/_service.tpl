{{/* What differs between the services. `input` is the topic whose lag KEDA follows. */}}
{{- define "aftercommit.services" -}}
read-fanout: {serves: true, migrates: false, inputSetting: AFTERCOMMIT_CDC_TOPIC, input: app.chat.message_read_status}
scheduler: {serves: false, migrates: true, inputSetting: AFTERCOMMIT_COMMANDS_TOPIC, input: notification.commands}
thumbnail: {serves: true, migrates: true, inputSetting: AFTERCOMMIT_DELETE_RESULTS_TOPIC, input: storage.delete.results}
outbox-worker: {serves: false, migrates: true, inputSetting: AFTERCOMMIT_DELETE_REQUESTS_TOPIC, input: storage.delete.requests}
{{- end }}

{{/* This release's line of that table, as JSON. Empty for `shared`. */}}
{{- define "aftercommit.service" -}}
{{- $service := get (include "aftercommit.services" . | fromYaml) .Values.service | default dict -}}
{{- if $service -}}
{{- $role := get .Values.env "AFTERCOMMIT_ROLE" | lower -}}
{{- $_ := set $service "serves" (and $service.serves (ne $role "consumer")) -}}
{{- $_ := set $service "consumes" (ne $role "gateway") -}}
{{- end -}}
{{- toJson $service -}}
{{- end }}

{{/* A value as the text of a setting. toString would write 1000000 as 1e+06. */}}
{{- define "aftercommit.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if kindIs "slice" . }}{{ join "," . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end }}

{{- define "aftercommit.selector" -}}
app.kubernetes.io/name: aftercommit-{{ .Values.service }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "aftercommit.labels" -}}
{{ include "aftercommit.selector" . }}
app.kubernetes.io/part-of: aftercommit
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The part of a pod that the Deployment and the migration share. */}}
{{- define "aftercommit.pod" -}}
# A Service named aftercommit-kafka, say, would otherwise inject AFTERCOMMIT_KAFKA_* variables.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{ toJson .Values.podSecurityContext }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
affinity: {{ toJson .Values.affinity }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
volumes:
  - name: tmp
    emptyDir: {sizeLimit: 64Mi}
  {{- range $index, $name := .Values.secretFiles }}
  - name: secret-{{ $index }}
    secret: {secretName: {{ quote $name }}, defaultMode: 288}  # 0440
  {{- end }}
{{- end }}

{{- define "aftercommit.container" -}}
{{- $image := .Values.image -}}
{{- $repository := required "Set image.repository to where you pushed the service's image." $image.repository -}}
{{- $_ := required "Set env.AFTERCOMMIT_KAFKA_BOOTSTRAP." .Values.env.AFTERCOMMIT_KAFKA_BOOTSTRAP -}}
{{- $_ := required "Set existingSecret, or secretFiles with NAME_FILE settings: every service needs a database or Redis URL." (or .Values.existingSecret (join "" .Values.secretFiles)) -}}
image: {{ if $image.digest }}"{{ $repository }}@{{ $image.digest }}"{{ else }}"{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}"{{ end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{ toJson .Values.securityContext }}
resources: {{ toJson .Values.resources }}
env:
  {{- range $name, $value := .Values.env }}
  - name: {{ quote $name }}
    value: {{ include "aftercommit.text" $value | quote }}
  {{- end }}
{{- with .Values.existingSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- range $index, $name := .Values.secretFiles }}
  - {name: secret-{{ $index }}, mountPath: /secrets/{{ $name }}, readOnly: true}
  {{- end }}
{{- end }}
