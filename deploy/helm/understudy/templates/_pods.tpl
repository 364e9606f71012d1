{{/* The parts that the pods have in common. Most take a list: the root, then their own arguments. */}}

{{- define "understudy.metadata" -}}
{{- $root := index . 0 }}{{ $name := index . 1 -}}
name: {{ $name }}
namespace: {{ $root.Release.Namespace }}
labels:
  app.kubernetes.io/name: {{ $name }}
  app.kubernetes.io/part-of: understudy
  app.kubernetes.io/instance: {{ $root.Release.Name }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
{{- end -}}

{{/* A pod template, up to its containers. Arguments: its name, its section of the values, annotations. */}}
{{- define "understudy.pod" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $section := index . 2 -}}
{{- $values := get $root.Values $section -}}
{{- $user := ternary 999 10001 (eq $section "redis") -}}
{{- $security := dict "runAsNonRoot" true "runAsUser" $user "fsGroup" $user "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- /* With service links, a Service named understudy would become the setting UNDERSTUDY_PORT. */ -}}
{{- $spec := dict "enableServiceLinks" false "automountServiceAccountToken" false "securityContext" $security -}}
{{- with $values.serviceAccount }}{{ $_ := set $spec "serviceAccountName" (.name | default (print "understudy-" $section)) }}{{ end -}}
{{- range $root.Values.image.pullSecrets }}{{ $_ := set $spec "imagePullSecrets" (append ($spec.imagePullSecrets | default list) (dict "name" .)) }}{{ end -}}
{{- $labels := dict "app.kubernetes.io/name" $name -}}
{{- if has $section (list "gateway" "model") -}}
{{- $spread := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $labels) -}}
{{- $_ := set $spec "topologySpreadConstraints" (list $spread) -}}
{{- end -}}
metadata:
  labels: {{ merge (dict "app.kubernetes.io/part-of" "understudy") $labels ($values.pod.labels | default dict) | toJson }}
  annotations: {{ merge (index . 3) ($values.pod.annotations | default dict) | toJson }}
spec:
  {{- mergeOverwrite $spec ($values.pod.spec | default dict) | toYaml | nindent 2 }}
{{- end -}}

{{- define "understudy.confined" -}}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end -}}

{{- define "understudy.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "understudy.confined" . }}
{{- end -}}

{{/* Arguments: the variable, and its key in the Secret. */}}
{{- define "understudy.fromSecret" -}}
- {name: {{ index . 1 }}, valueFrom: {secretKeyRef: {name: {{ (index . 0).Values.secret | quote }}, key: {{ index . 2 }}}}}
{{- end -}}

{{/* Arguments: the `pod` values, and the name of the settings file. */}}
{{- define "understudy.env" -}}
{{- $root := index . 0 -}}
- {name: UNDERSTUDY_CONFIG, value: /config/{{ index . 2 }}}
{{ include "understudy.fromSecret" (list $root "UNDERSTUDY_REDIS_URL" "redis-url") }}
{{ include "understudy.fromSecret" (list $root "UNDERSTUDY_USER_KEY" "user-key") }}
{{- include "understudy.items" (index . 1).env }}
{{- end -}}

{{/* Further items of a YAML list, from a value that may be missing. */}}
{{- define "understudy.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "understudy.probes" -}}
startupProbe: {grpc: {port: {{ . }}, service: liveness}, periodSeconds: 2, failureThreshold: 150}
livenessProbe: {grpc: {port: {{ . }}, service: liveness}, timeoutSeconds: 5}
readinessProbe: {grpc: {port: {{ . }}}, periodSeconds: 2, timeoutSeconds: 2}
{{- end -}}

{{/* A job's container, without its command. Arguments: the job, its settings file, the `pod` values. */}}
{{- define "understudy.job" -}}
{{- $root := index . 0 }}{{ $job := index . 1 }}{{ $pod := index . 3 -}}
{{- $trains := eq $job "train" -}}
name: {{ $job }}
{{ include "understudy.image" $root }}
resources: {{ (get $root.Values.jobs $job).resources | toJson }}
envFrom:
  {{- range compact (list $root.Values.sources.secret (ternary $root.Values.models.secret "" $trains)) }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
env:
  {{- include "understudy.env" (list $root $pod (index . 2)) | nindent 2 }}
  {{- if $trains }}
  - {name: UNDERSTUDY_OUT, value: {{ include "understudy.models" $root | quote }}}
  {{- end }}
volumeMounts:
  - {name: config, mountPath: /config, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if and $trains (not $root.Values.models.url) }}
  - {name: models, mountPath: /models}
  {{- end }}
  {{- if $root.Values.sources.claim }}
  - {name: exports, mountPath: /exports, readOnly: true}
  {{- end }}
  {{- if $root.Values.sources.secret }}
  - {name: source-secrets, mountPath: /secrets, readOnly: true}
  {{- end }}
  {{- include "understudy.items" $pod.volumeMounts | indent 2 }}
{{- end -}}

{{- define "understudy.sourceVolumes" -}}
{{- with .Values.sources.claim }}
- {name: exports, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}}
{{- end }}
{{- with .Values.sources.secret }}
- {name: source-secrets, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end -}}

{{- define "understudy.modelsVolume" -}}
{{- if not .Values.models.url -}}
- {name: models, persistentVolumeClaim: {claimName: {{ .Values.models.sharedClaim | default "understudy-model" | quote }}}}
{{- end -}}
{{- end -}}

{{/* Argument: the size. */}}
{{- define "understudy.claim" -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ index . 1 }}}}
{{- with (index . 0).Values.storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end -}}

{{/* An autoscaler and a disruption budget. Arguments: the workload's kind and name, its `replicas`. */}}
{{- define "understudy.scaling" -}}
{{- $root := index . 0 }}{{ $name := index . 2 }}{{ $replicas := index . 3 -}}
{{- if ne (int $replicas.min) (int $replicas.max) }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "understudy.metadata" (list $root $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: {{ index . 1 }}, name: {{ $name }}}
  minReplicas: {{ $replicas.min }}
  maxReplicas: {{ $replicas.max }}
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "understudy.metadata" (list $root $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
{{- end -}}
