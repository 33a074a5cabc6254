{{/* What the servers' pods and the tests' pods share. */}}

{{- define "tritonpack.pod" -}}
serviceAccountName: {{ .Values.serviceAccount.name | default (include "tritonpack.name" .) | quote }}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the root and an image's values. */}}
{{- define "tritonpack.container" -}}
{{- $version := empty .image.digest | ternary (print ":" (.image.tag | default .root.Chart.AppVersion)) (print "@" .image.digest) -}}
image: {{ print .image.repository $version | quote }}
imagePullPolicy: {{ .image.pullPolicy }}
command: [tritonpack]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "tritonpack.keyEnv" -}}
{{- with .Values.auth.secret -}}
- name: TRITONPACK_API_KEY
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.auth.secretKey }}}
{{- end }}
{{- end }}

{{/* The rest take a workload. */}}

{{- define "tritonpack.env" -}}
- {name: HOME, value: /tmp}
- {name: TRITONPACK_CPUS, value: {{ include "tritonpack.cpus" . | quote }}}
{{- with .server.env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "tritonpack.modelArgs" -}}
{{- if .models.bundles -}}
{{ include "tritonpack.bundleArgs" . }}
{{- else -}}
- --repository=/models
{{- end }}
{{- range .models.names }}
- --model={{ . }}
{{- end }}
{{- range $name, $number := .models.live }}
- --live={{ $name }}_v{{ int $number }}
{{- end }}
{{- end }}

{{- define "tritonpack.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if ne .models.source "image" }}
- name: models
  mountPath: /models
  readOnly: true
  {{- if and (eq .models.source "volume") .models.subPath }}
  subPath: {{ quote .models.subPath }}
  {{- end }}
{{- end }}
{{- include "tritonpack.bundleMounts" . }}
{{- end }}

{{- define "tritonpack.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- if eq .models.source "url" }}
- {name: models, emptyDir: {}}
{{- else if eq .models.source "volume" }}
  {{- /* Otherwise the kubelet would change the files' group, and could not share a disk between nodes. */}}
  {{- $shared := hasKey .models.volume "persistentVolumeClaim" | ternary (dict "persistentVolumeClaim" (dict "readOnly" true)) dict }}
- {{ mergeOverwrite $shared .models.volume (dict "name" "models") | toJson }}
{{- end }}
{{- include "tritonpack.bundleVolumes" . }}
{{- end }}

{{/* An init container, if the models are fetched. The workload also holds the root. */}}
{{- define "tritonpack.fetch" -}}
{{- if eq .models.source "url" -}}
- name: fetch
  {{- include "tritonpack.container" . | nindent 2 }}
  {{- /* Kubernetes would read $(NAME) in an argument as a variable. */}}
  {{- $url := .models.url | replace "$" "$$" }}
  args:
    - fetch
    {{- range .models.bundles }}
    - {{ print (trimSuffix "/" $url) "/" . | quote }}
    {{- else }}
    - {{ quote $url }}
    {{- end }}
    - /models
  env: {{- include "tritonpack.env" . | nindent 4 }}
  {{- with .models.credentialsSecret }}
  envFrom:
    - secretRef: {name: {{ quote . }}}
  {{- end }}
  resources: {{- toYaml (.resources | default .pool.resources) | nindent 4 }}
  volumeMounts:
    - {name: tmp, mountPath: /tmp}
    - {name: models, mountPath: /models}
{{- end }}
{{- end }}
