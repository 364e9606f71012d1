# Who may connect. Outgoing traffic is left open, for models and a Redis of your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: understudy-gateway}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: understudy-gateway}
  ingress:
    - from: [{namespaceSelector: {matchLabels: {understudy-client: "true"}}}]
      ports: [{port: grpc}, {port: http}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: metrics}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: understudy-model}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: understudy-model}
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: understudy-gateway}}}]
      ports: [{port: grpc}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: metrics}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: understudy-redis}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: understudy-redis}
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [understudy-gateway, understudy-model, understudy-refresh, understudy-train]
      ports: [{port: redis}]
