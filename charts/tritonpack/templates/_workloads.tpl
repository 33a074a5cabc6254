{{/* Names, labels, and the list of Deployments that the other templates range over. */}}

{{- define "tritonpack.name" -}}
{{ .Values.nameOverride | default .Release.Name }}
{{- end }}

{{- define "tritonpack.selector" -}}
app.kubernetes.io/name: tritonpack
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tritonpack.labels" -}}
{{ include "tritonpack.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the root, a name, and optionally labels and annotations. */}}
{{- define "tritonpack.metadata" -}}
metadata:
  name: {{ .name | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- merge (include "tritonpack.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The labels of every server's pod. */}}
{{- define "tritonpack.servers" -}}
{{ include "tritonpack.selector" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* The enabled pools and then the canary, as JSON. Each has its own image, models, server, sla and pool. */}}
{{- define "tritonpack.workloads" -}}
{{- $name := include "tritonpack.name" . }}
{{- $shared := pick .Values "image" "models" "server" "sla" }}
{{- $all := list }}
{{- range $kind, $pool := .Values.pools }}
  {{- if $pool.enabled }}
    {{- $labels := dict "tritonpack/track" "stable" "tritonpack/pool" $kind }}
    {{- $own := dict "name" (printf "%s-%s" $name $kind) "kind" $kind "labels" $labels "pool" $pool }}
    {{- $all = append $all (merge $own (deepCopy $shared)) }}
  {{- end }}
{{- end }}
{{- if .Values.canary.enabled }}
  {{- $kind := .Values.canary.pool | default (ternary "cpu" "gpu" .Values.pools.cpu.enabled) }}
  {{- $canary := deepCopy $shared }}
  {{- $_ := set $canary "pool" (deepCopy (get .Values.pools $kind)) }}
  {{- range $section, $changes := .Values.canary.overrides }}
    {{- range $key, $value := $changes }}
      {{- $_ := set (get $canary $section) $key $value }}
    {{- end }}
  {{- end }}
  {{- $_ := set $canary.pool "replicas" .Values.canary.replicas }}
  {{- $_ := set $canary.pool "autoscaling" (dict "mode" "none") }}
  {{- $own := dict "name" (printf "%s-canary" $name) "kind" $kind "canary" true "labels" (dict "tritonpack/track" "canary") }}
  {{- $all = append $all (merge $canary $own) }}
{{- end }}
{{- range $all }}
  {{- $_ := set . "selector" (merge (include "tritonpack.servers" $ | fromYaml) .labels) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* A workload's whole CPUs, from its limit or else its request. Rounded down, so that its threads fit. */}}
{{- define "tritonpack.cpus" -}}
{{- $stated := dig "limits" "cpu" nil .pool.resources | default .pool.resources.requests.cpu | toString }}
{{- hasSuffix "m" $stated | ternary 1000 1 | divf (trimSuffix "m" $stated) | floor | max 1 }}
{{- end }}

{{/*
A version has three Python workers, and on a GPU one more for every two CPUs.
Where another backend runs the graph, the rows and their outputs pass through shared memory as well.
*/}}
{{- define "tritonpack.shm" -}}
{{- $versions := len (.models.names | default .models.bundles | default list) | default (mul 3 .models.count) }}
{{- $workers := eq .kind "gpu" | ternary (div (include "tritonpack.cpus" .) 2) 0 | add 3 }}
{{- eq .pool.target "cpu" | ternary 0 256 | add (mul $workers .server.shmPerWorkerMi) | mul $versions }}Mi
{{- end }}

{{/* The shared Service's pods. Without a gateway, a canary gets its traffic by being among them. */}}
{{- define "tritonpack.sharedSelector" -}}
{{ include "tritonpack.servers" . }}
{{- if or .Values.gateway.enabled (not .Values.canary.enabled) (not .Values.canary.weight) }}
tritonpack/track: stable
{{- end }}
{{- end }}

{{- define "tritonpack.exposed" -}}
{{ if or .Values.ingress.enabled .Values.gateway.enabled (ne .Values.service.type "ClusterIP") }}true{{ end }}
{{- end }}
