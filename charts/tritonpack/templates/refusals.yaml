{{- /* Renders nothing. It refuses values that the schema cannot judge, or not with a clear message. */}}
{{- $name := include "tritonpack.name" . }}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,46}[a-z0-9])?$" $name) }}
  {{- fail (printf "%q cannot begin a Service's name. Set nameOverride to at most 48 of a-z, 0-9 and '-', beginning with a letter." $name) }}
{{- end }}
{{- if not (or .Values.pools.cpu.enabled .Values.pools.gpu.enabled) }}
  {{- fail "No pool is enabled. Set pools.cpu.enabled or pools.gpu.enabled." }}
{{- end }}

{{- if and (include "tritonpack.exposed" .) (not .Values.auth.secret) }}
  {{- fail "An Ingress, a gateway or a Service other than ClusterIP would let anyone outside the cluster run the models. Make a key with `kubectl create secret generic tritonpack-key --from-literal=key=$(openssl rand -hex 32)`, and set auth.secret=tritonpack-key." }}
{{- end }}
{{- with .Values.ingress }}
  {{- if and .enabled (not .host) }}
    {{- fail "The Ingress has no name to answer to. Set ingress.host." }}
  {{- end }}
  {{- if and .enabled (not .tlsSecret) (not .tlsElsewhere) }}
    {{- fail "Without TLS, the key would cross the network as plain text. Set ingress.tlsSecret, or ingress.tlsElsewhere if something else has the certificate." }}
  {{- end }}
{{- end }}
{{- with .Values.gateway }}
  {{- if and .enabled (not .host) }}
    {{- fail "The route has no name to answer to. Set gateway.host." }}
  {{- end }}
  {{- if and .enabled (not .parentRefs) (not (and .className .tlsSecret)) }}
    {{- fail "The route has no Gateway. Set gateway.parentRefs to an HTTPS listener, or gateway.className and gateway.tlsSecret for the chart to make one." }}
  {{- end }}
{{- end }}

{{- range include "tritonpack.workloads" . | fromJsonArray }}
  {{- if and (eq .models.source "url") (not .models.url) }}
    {{- fail "models.source is url. Set models.url to s3://bucket/prefix or gs://bucket/prefix." }}
  {{- end }}
  {{- if and (eq .models.source "volume") (not .models.volume) }}
    {{- fail "models.source is volume. Set models.volume to a volume source, such as {persistentVolumeClaim: {claimName: models}}." }}
  {{- end }}
  {{- if and (eq .models.source "image") (or .models.url .models.volume) }}
    {{- fail "models.url or models.volume is set, but the image's own models would be served. Set models.source to url or volume." }}
  {{- end }}
  {{- $entries := include "tritonpack.keyEntries" . | fromJsonArray }}
  {{- range empty .models.keysSecret | ternary list (list .models.keysSecret) | concat $entries }}
    {{- if or (not (regexMatch "^[A-Za-z0-9_][A-Za-z0-9_.-]*$" .)) (contains "AGE-SECRET-KEY-" .) }}
      {{- fail "models.keysSecret names a Secret, and models.decryptKeys and models.trustedKeys name its entries. One of them is no such name. Put a key itself in the Secret, never in a value." }}
    {{- end }}
  {{- end }}
  {{- if ne (empty $entries) (empty .models.keysSecret) }}
    {{- fail "No key would be used. Set models.keysSecret, and name its entries in models.decryptKeys or models.trustedKeys." }}
  {{- end }}
  {{- if and $entries (not .models.bundles) }}
    {{- fail "Keys are set, but a plain repository would be served, unchecked. Set models.bundles, or leave the keys out." }}
  {{- end }}
  {{- if and .models.bundles (not .models.memoryMi) }}
    {{- fail "Bundles are unpacked in memory. Set models.memoryMi to three times the unpacked size that `pack` prints." }}
  {{- end }}
  {{- if and .models.decryptKeys .pool.planCache (eq .pool.target "tensorrt") }}
    {{- fail "TensorRT plans hold the weights, so pools.gpu.planCache would keep an encrypted bundle's in the clear. Leave it out." }}
  {{- end }}
  {{- if hasSuffix ".bundle" (toString .models.url) }}
    {{- fail "models.url names a bundle. Give its folder there, and the file's name in models.bundles." }}
  {{- end }}
  {{- $names := .models.names }}
  {{- range $model, $number := .models.live }}
    {{- if and $names (not (has $model $names)) }}
      {{- fail (printf "models.live has a version of %s, which is not served. Add %[1]s to models.names." $model) }}
    {{- end }}
  {{- end }}
  {{- $scaling := .pool.autoscaling }}
  {{- if and (ne $scaling.mode "none") (gt (int $scaling.minReplicas) (int $scaling.maxReplicas)) }}
    {{- fail (printf "pools.%s.autoscaling.minReplicas is above its maxReplicas. Change either." .kind) }}
  {{- end }}
  {{- /* An autoscaled Deployment states no replicas, and a field that its only owner stops stating is reset. */}}
  {{- $live := lookup "apps/v1" "Deployment" $.Release.Namespace .name }}
  {{- $pods := dig "spec" "replicas" 0 $live | int }}
  {{- if and (ne $scaling.mode "none") (gt $pods 1) }}
    {{- range $live.metadata.managedFields }}
      {{- if and (eq .operation "Apply") (hasKey (dig "fieldsV1" "f:spec" dict .) "f:replicas") }}
        {{- fail (printf "Adding an autoscaler now would drop %s from %d pods to 1. First run: kubectl scale deployment %[1]s --namespace %[3]s --replicas %d" $live.metadata.name $pods $.Release.Namespace (add1 $pods)) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if and (eq $scaling.mode "keda") (not $.Values.autoscaling.prometheusUrl) }}
    {{- fail "KEDA reads the queue wait, batch fill and P99 from Prometheus. Set autoscaling.prometheusUrl." }}
  {{- end }}
{{- end }}

{{- with .Values.test }}
  {{- if and .files .volume }}
    {{- fail "test.files and test.volume both hold the samples. Set only one." }}
  {{- end }}
  {{- range .loads }}
    {{- if and .samples (not $.Values.test.volume) (not (hasKey $.Values.test.files .samples)) }}
      {{- fail (printf "The load test of %s names the samples %q. Put that file in test.files or on test.volume." .model .samples) }}
    {{- end }}
  {{- end }}
{{- end }}
