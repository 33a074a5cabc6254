{{- range include "tritonpack.workloads" . | fromJsonArray }}
{{- $_ := set . "root" $ }}
{{- $plans := eq .pool.target "tensorrt" }}
{{- $cache := and $plans (or .pool.planCache (not .models.bundles)) | empty | not }}
{{- $resources := include "tritonpack.withBundleMemory" (list . .pool.resources) | fromJson }}
{{- if eq .kind "gpu" }}
  {{- $resources = merge $resources (dict "limits" (dict .pool.gpuResource 1)) }}
{{- end }}
{{- $age := .server.grpcConnectionSeconds }}
{{- if eq (toString $age) "auto" }}
  {{- $age = or $.Values.ingress.enabled $.Values.gateway.enabled | ternary 0 (div (mul 2 .server.stopDelaySeconds) 3) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "tritonpack.metadata" . }}
spec:
  {{- if eq .pool.autoscaling.mode "none" }}
  replicas: {{ int .pool.replicas }}
  {{- end }}
  minReadySeconds: {{ int .server.minReadySeconds }}
  {{- /* A quarter of an hour is for a new node to come, and to pull an image of 10 GB. */}}
  progressDeadlineSeconds: {{ add 900 .server.startupSeconds .server.minReadySeconds (ternary .pool.planSeconds 0 $plans) }}
  strategy:
    rollingUpdate: {{ pick .pool "maxSurge" "maxUnavailable" | toJson }}
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (deepCopy .selector) .server.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "tritonpack/models-revision" (toString .models.revision)) .server.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "tritonpack.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .server.stopDelaySeconds .server.drainSeconds 10 }}
      {{- range $key, $value := pick .pool "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- $workload := . }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: {{ $workload.pool.spread }}
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {{ toJson $workload.selector }}}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      {{- if or $plans (eq .models.source "url") }}
      initContainers:
        {{- include "tritonpack.fetch" . | nindent 8 }}
        {{- if $plans }}
        - name: plans
          {{- include "tritonpack.container" . | nindent 10 }}
          args:
            - plans
            {{- include "tritonpack.modelArgs" . | nindent 12 }}
            - --plan-cache={{ ternary "/plans" "/memory/plans" $cache }}
          env: {{- include "tritonpack.env" . | nindent 12 }}
          resources: {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            {{- include "tritonpack.mounts" . | nindent 12 }}
            {{- if $cache }}
            - {name: plans, mountPath: /plans}
            {{- end }}
        {{- end }}
      {{- end }}
      containers:
        - name: server
          {{- include "tritonpack.container" . | nindent 10 }}
          args:
            - serve
            {{- include "tritonpack.modelArgs" . | nindent 12 }}
            {{- if .models.force }}
            - --force
            {{- end }}
            - --target={{ .pool.target }}
            {{- if $plans }}
            - --plan-cache={{ ternary "/plans" "/memory/plans" $cache }}
            {{- else if eq .kind "gpu" }}
            - --device=gpu
            {{- end }}
            - {{ print "--host=" .server.host | quote }}
            - --http-port=8000
            - --grpc-port=8001
            - --metrics-port=8002
            - --health-port=8003
            - --stop-delay-seconds={{ int .server.stopDelaySeconds }}
            - --drain-seconds={{ int .server.drainSeconds }}
            - --grpc-connection-seconds={{ $age }}
            {{- if .sla.enforce }}
            - --p99-ms={{ .sla.p99Ms }}
            {{- end }}
            {{- if not $.Values.auth.secret }}
            - --allow-keyless
            {{- end }}
            {{- if .server.verbose }}
            - --verbose
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- include "tritonpack.env" . | nindent 12 }}
            {{- include "tritonpack.keyEnv" $ | nindent 12 }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
            - {name: health, containerPort: 8003}
          {{- /* /ready holds while every model answers its probes. The server exits once one has stopped for good. */}}
          startupProbe:
            httpGet: {path: /ready, port: health}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: {{ int .server.startupSeconds }}
          readinessProbe:
            httpGet: {path: /ready, port: health}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /live, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources: {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            {{- include "tritonpack.mounts" . | nindent 12 }}
            - {name: shm, mountPath: /dev/shm}
            {{- if $cache }}
            - {name: plans, mountPath: /plans}
            {{- end }}
      volumes:
        {{- include "tritonpack.volumes" . | nindent 8 }}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: {{ include "tritonpack.shm" . }}}
        {{- if $cache }}
        - {{ .pool.planCache | default (dict "emptyDir" dict) | merge (dict "name" "plans") | toJson }}
        {{- end }}
{{- end }}
