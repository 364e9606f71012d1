apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: understudy}
spec:
  jobLabel: app.kubernetes.io/name # Gives the job names that the rules expect.
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [understudy-gateway, understudy-model]}
  endpoints:
    - {port: metrics, interval: 15s}
