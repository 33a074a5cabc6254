{{/* What a container needs to open bundles. Each takes a workload. */}}

{{- define "tritonpack.keyEntries" -}}
{{ concat (.models.decryptKeys | default list) (.models.trustedKeys | default list) | uniq | toJson }}
{{- end }}

{{- define "tritonpack.bundleArgs" -}}
- --memory-dir=/memory
- --max-unpacked-mb={{ int .models.memoryMi }}
{{- range .models.bundles }}
- --bundle=/models/{{ . }}
{{- end }}
{{- range .models.decryptKeys }}
- --decrypt-key=/keys/{{ . }}
{{- end }}
{{- range .models.trustedKeys }}
- --trust=/keys/{{ . }}
{{- end }}
{{- end }}

{{- define "tritonpack.bundleMounts" -}}
{{- if .models.bundles }}
- {name: memory, mountPath: /memory}
{{- end }}
{{- if .models.keysSecret }}
- {name: keys, mountPath: /keys, readOnly: true}
{{- end }}
{{- end }}

{{- define "tritonpack.bundleVolumes" -}}
{{- if .models.bundles }}
- name: memory
  emptyDir: {medium: Memory, sizeLimit: {{ int .models.memoryMi }}Mi}
{{- end }}
{{- if .models.keysSecret }}
- name: keys
  secret:
    secretName: {{ quote .models.keysSecret }}
    {{- /* Only those named, since the Secret may also hold the key that signs. */}}
    items:
      {{- range include "tritonpack.keyEntries" . | fromJsonArray }}
      - {key: {{ quote . }}, path: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}

{{/*
Takes a list: a workload, and a container's resources, which it gives back as JSON.
Files in a memory-backed volume are charged to the container, but the scheduler does not count the volume's size.
*/}}
{{- define "tritonpack.withBundleMemory" -}}
{{- $models := (first .).models }}
{{- $resources := deepCopy (last .) }}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 0x400 "Mi" 0x100000 "Gi" 0x40000000 "Ti" 0x10000000000 }}
{{- range $bound, $amounts := pick $resources "requests" "limits" }}
  {{- /* With no request, Kubernetes requests the limit. */}}
  {{- $unbounded := and (eq $bound "requests") (not (dig "limits" "memory" nil $resources)) }}
  {{- if and $models.bundles (or $amounts.memory $unbounded) }}
    {{- $stated := $amounts.memory | default 0 | toString }}
    {{- $unit := regexFind "[A-Za-z]*$" $stated }}
    {{- if not (hasKey $units $unit) }}
      {{- fail (printf "models.memoryMi cannot be added to a memory of %s. State that in Mi or Gi." $stated) }}
    {{- end }}
    {{- $mebibytes := divf (mulf (trimSuffix $unit $stated) (get $units $unit)) $units.Mi | ceil }}
    {{- $_ := set $amounts "memory" (printf "%dMi" (add $mebibytes $models.memoryMi)) }}
  {{- end }}
{{- end }}
{{- toJson $resources }}
{{- end }}
