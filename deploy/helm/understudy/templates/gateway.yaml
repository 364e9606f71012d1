{{- $gateway := .Values.gateway }}
{{- $tls := .Values.tls }}
{{- $settings := include "understudy.checkedToml" .Values.settings | fromToml }}
{{- $serve := merge dict ($settings.serve | default dict) $settings }}
{{- $ownModel := or $serve.model_url (get $serve "model-url") }}
{{- if not (or $ownModel .Values.model.enabled) }}{{ fail "with model.enabled=false, the settings need a model_url" }}{{ end }}
{{- if and $tls.requireClientCertificate (not $tls.gatewaySecret) }}{{ fail "tls.requireClientCertificate needs tls.gatewaySecret" }}{{ end }}
# A StatefulSet for its volumes: a pod that is replaced while Redis is down keeps its last good copy.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "understudy.metadata" (list . "understudy-gateway") | nindent 2 }}
spec:
  {{- if eq (int $gateway.replicas.min) (int $gateway.replicas.max) }}
  replicas: {{ $gateway.replicas.min }}
  {{- end }}
  serviceName: understudy-gateway-pods
  podManagementPolicy: Parallel
  # A replica that comes back weeks after a scale-down must not start from the blocks of that time.
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Retain}
  selector:
    matchLabels: {app.kubernetes.io/name: understudy-gateway}
  template:
    {{- include "understudy.pod" (list . "understudy-gateway" "gateway" (dict "checksum/settings" (include "understudy.settingsChecksum" .))) | nindent 4 }}
      containers:
        - name: gateway
          {{- include "understudy.image" . | nindent 10 }}
          args:
            - serve
            - --host=0.0.0.0
            - --port=50051
            - --http-port=8080
            - --health-port=50061 # Probes cannot speak TLS.
            - --metrics-port=9464
            - --state-dir=/state/gateway
            - --drain-seconds=5
            {{- if not $ownModel }}
            - --model-url={{ if $tls.modelSecret }}grpcs{{ else }}grpc{{ end }}://understudy-model:50052
            {{- end }}
            {{- if $tls.modelSecret }}
            - --model-ca=/model-tls/ca.crt
            {{- end }}
            {{- if $tls.gatewaySecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if $tls.requireClientCertificate }}
            - --tls-client-ca=/tls/ca.crt
            {{- end }}
          env:
            {{- include "understudy.env" (list . $gateway.pod "understudy.toml") | nindent 12 }}
            {{- include "understudy.fromSecret" (list . "UNDERSTUDY_TOKEN" "token") | nindent 12 }}
            - name: UNDERSTUDY_MODEL_TOKEN # Your own model may need none.
              valueFrom: {secretKeyRef: {name: {{ quote .Values.secret }}, key: model-token, optional: {{ not (empty $ownModel) }}}}
            - {name: UNDERSTUDY_METRICS_URL, value: "http://127.0.0.1:9464/metrics"} # For `status`.
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          {{- include "understudy.probes" 50061 | nindent 10 }}
          resources: {{ toJson $gateway.resources }}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $tls.gatewaySecret }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $tls.modelSecret }}
            - {name: model-tls, mountPath: /model-tls, readOnly: true}
            {{- end }}
            {{- include "understudy.items" $gateway.pod.volumeMounts | indent 12 }}
      volumes:
        - {name: config, configMap: {name: understudy}}
        - {name: tmp, emptyDir: {medium: Memory}} # The workers' metrics.
        {{- with $tls.gatewaySecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $tls.modelSecret }}
        - {name: model-tls, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- include "understudy.items" $gateway.pod.volumes | indent 8 }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {{- include "understudy.claim" (list . $gateway.storage) | nindent 8 }}
---
# Headless, for clients that balance over every address, as the Python client does.
apiVersion: v1
kind: Service
metadata:
  {{- include "understudy.metadata" (list . "understudy-gateway-pods") | nindent 2 }}
    understudy-job: understudy-gateway
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: understudy-gateway}
  ports:
    - {name: grpc, port: 50051, appProtocol: {{ if $tls.gatewaySecret }}tls{{ else }}grpc{{ end }}}
    - {name: metrics, port: 9464}
---
apiVersion: v1
kind: Service
metadata: {{- include "understudy.metadata" (list . "understudy-gateway") | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: understudy-gateway}
  ports:
    - {name: grpc, port: 50051, appProtocol: {{ if $tls.gatewaySecret }}tls{{ else }}grpc{{ end }}}
    - {name: http, port: 8080, appProtocol: {{ if $tls.gatewaySecret }}https{{ else }}http{{ end }}}
{{- include "understudy.scaling" (list . "StatefulSet" "understudy-gateway" $gateway.replicas) }}
