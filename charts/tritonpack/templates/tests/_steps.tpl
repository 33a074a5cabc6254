{{/* The containers of a test's pod. */}}

{{- define "tritonpack.probeStep" -}}
name: probe
{{ include "tritonpack.container" . }}
args:
  - probe
  {{- include "tritonpack.modelArgs" . | nindent 2 }}
  - --url=http://{{ .address }}:8000
env:
  {{- include "tritonpack.env" . | nindent 2 }}
  {{- include "tritonpack.keyEnv" .root | nindent 2 }}
resources: {{ include "tritonpack.withBundleMemory" (list . .resources) }}
volumeMounts: {{- include "tritonpack.mounts" . | nindent 2 }}
{{- end }}

{{- define "tritonpack.loadStep" -}}
name: load-{{ .number }}
{{ include "tritonpack.container" . }}
args:
  - loadtest
  - {{ quote .load.model }}
  - --url={{ .load.protocol }}://{{ .address }}:{{ eq .load.protocol "grpc" | ternary 8001 8000 }}
  - --rate={{ .load.rate }}
  - --duration={{ .load.durationSeconds }}
  - --p99-ms={{ .load.p99Ms }}
  - --error-rate={{ .load.errorRate }}
  {{- with .load.samples }}
  - --samples=/samples/{{ . }}
  {{- end }}
env:
  - {name: HOME, value: /tmp}
  {{- include "tritonpack.keyEnv" .root | nindent 2 }}
resources: {{ toJson .root.Values.test.resources }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if .mounted }}
  - {name: samples, mountPath: /samples, readOnly: true}
  {{- end }}
{{- end }}
