{{- if .Values.model.enabled }}
{{- $model := .Values.model }}
{{- $shared := include "understudy.modelsAreShared" . }}
{{- $models := include "understudy.models" . }}
{{- $annotations := dict "checksum/settings" (include "understudy.settingsChecksum" .) "kubectl.kubernetes.io/default-container" "model" }}
{{- if not $shared }}{{ $_ := set $annotations "checksum/stores" (toJson .Values.stores | sha256sum) }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "understudy.metadata" (list . "understudy-model") | nindent 2 }}
spec:
  {{- if not $shared }}
  replicas: 1
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}} # The volume is on one node at a time.
  {{- else }}
  {{- if eq (int $model.replicas.min) (int $model.replicas.max) }}
  replicas: {{ $model.replicas.min }}
  {{- end }}
  minReadySeconds: 35 # Old pods stay until the gateways have looked up the new ones.
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: understudy-model}
  template:
    {{- include "understudy.pod" (list . "understudy-model" "model" $annotations) | nindent 4 }}
      containers:
        - name: model
          {{- include "understudy.image" . | nindent 10 }}
          args:
            - model
            - serve
            - {{ quote $models }}
            - --host=0.0.0.0
            - --port=50052
            - --health-port=50062
            - --metrics-port=9465
            - --drain-seconds=5
            - --max-connection-age=30 # Gateways look up new replicas when they reconnect.
            {{- if .Values.tls.modelSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
          {{- with .Values.models.secret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          env:
            {{- include "understudy.env" (list . $model.pod "understudy.toml") | nindent 12 }}
            {{- include "understudy.fromSecret" (list . "UNDERSTUDY_TOKEN" "accepted-model-tokens") | nindent 12 }}
            - {name: UNDERSTUDY_MODELS, value: {{ quote $models }}} # For `model rollback` and `forget`.
          ports:
            - {name: grpc, containerPort: 50052}
            - {name: metrics, containerPort: 9465}
          {{- include "understudy.probes" 50062 | nindent 10 }}
          resources: {{ toJson $model.resources }}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if not .Values.models.url }}
            - {name: models, mountPath: /models, readOnly: false} # For `model rollback`.
            {{- end }}
            {{- if .Values.tls.modelSecret }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- include "understudy.items" $model.pod.volumeMounts | indent 12 }}
        {{- if not $shared }}
        {{- $timezone := (include "understudy.checkedToml" .Values.settings | fromToml).timezone | default "UTC" }}
        - command: [env, {{ print "TZ=" $timezone | quote }}, sh, -c, {{ .Files.Get "files/train-daily.sh" | toJson }}, train-daily]
          args:
            - {{ quote .Values.jobs.train.at }}
            - /models
            {{- range include "understudy.stores" . | fromYaml }}
            - /config/{{ .file }}
            {{- end }}
          {{- include "understudy.job" (list . "train" "understudy.toml" $model.pod) | nindent 10 }}
        {{- end }}
      volumes:
        - {name: config, configMap: {name: understudy}}
        - {name: tmp, emptyDir: {medium: ""}} # On disk: exports and models can be large.
        {{- include "understudy.modelsVolume" . | nindent 8 }}
        {{- with .Values.tls.modelSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if not $shared }}
        {{- include "understudy.sourceVolumes" . | nindent 8 }}
        {{- end }}
        {{- include "understudy.items" $model.pod.volumes | indent 8 }}
---
# Headless, so that each gateway sees every replica and spreads its calls over them.
apiVersion: v1
kind: Service
metadata:
  {{- include "understudy.metadata" (list . "understudy-model") | nindent 2 }}
    understudy-job: understudy-model
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: understudy-model}
  ports:
    - {name: grpc, port: 50052, appProtocol: {{ if .Values.tls.modelSecret }}tls{{ else }}grpc{{ end }}}
    - {name: metrics, port: 9465}
{{- if $shared }}
{{- include "understudy.scaling" (list . "Deployment" "understudy-model" $model.replicas) }}
{{- else }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "understudy.metadata" (list . "understudy-model") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep} # It holds browsing that Redis no longer has.
spec: {{- include "understudy.claim" (list . .Values.models.storage) | nindent 2 }}
{{- end }}
{{- end }}
