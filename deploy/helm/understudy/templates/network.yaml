{{- /* Who may connect. Outgoing traffic is left open, for sources, models and a Redis of your own. */}}
{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "understudy.metadata" (list . "understudy-gateway") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: understudy-gateway}
  ingress:
    - {from: {{ toJson $policy.clients }}, ports: [{port: grpc}, {port: http}]}
    - {from: {{ toJson $policy.monitoring }}, ports: [{port: metrics}]}
{{- if .Values.model.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "understudy.metadata" (list . "understudy-model") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: understudy-model}
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: understudy-gateway}}}]
      ports: [{port: grpc}]
    - {from: {{ toJson $policy.monitoring }}, ports: [{port: metrics}]}
{{- end }}
{{- if .Values.redis.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "understudy.metadata" (list . "understudy-redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: understudy-redis}
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [understudy-gateway, understudy-model, understudy-refresh, understudy-catalog, understudy-train]
      ports: [{port: redis}]
{{- end }}
{{- end }}
