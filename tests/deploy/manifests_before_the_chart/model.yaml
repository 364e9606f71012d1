apiVersion: apps/v1
kind: Deployment
metadata: {name: understudy-model}
spec:
  minReadySeconds: 35 # Old pods stay until the gateways have looked up the new ones.
  selector:
    matchLabels: {app.kubernetes.io/name: understudy-model}
  template:
    metadata:
      labels: {app.kubernetes.io/name: understudy-model}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: model
          image: understudy
          args:
            - model
            - serve
            - /models
            - --host=0.0.0.0
            - --port=50052
            - --health-port=50062
            - --metrics-port=9465
            - --drain-seconds=5
            - --max-connection-age=30 # Gateways look up new replicas when they reconnect.
          env:
            - {name: UNDERSTUDY_CONFIG, value: /config/understudy.toml}
            - {name: UNDERSTUDY_REDIS_URL, valueFrom: {secretKeyRef: {name: understudy, key: redis-url}}}
            - {name: UNDERSTUDY_USER_KEY, valueFrom: {secretKeyRef: {name: understudy, key: user-key}}}
            - {name: UNDERSTUDY_TOKEN, valueFrom: {secretKeyRef: {name: understudy, key: accepted-model-tokens}}}
          ports:
            - {name: grpc, containerPort: 50052}
            - {name: metrics, containerPort: 9465}
          startupProbe: {grpc: {port: 50062, service: liveness}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {grpc: {port: 50062, service: liveness}, timeoutSeconds: 5}
          readinessProbe: {grpc: {port: 50062}, periodSeconds: 2, timeoutSeconds: 2} # Once it has a model.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 3Gi} # Twice the models' size on disk, and some to spare.
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: understudy-models}}
        - {name: config, configMap: {name: understudy}}
        - {name: tmp, emptyDir: {medium: Memory}}
---
# Headless, so that each gateway sees every replica and spreads its calls over them.
apiVersion: v1
kind: Service
metadata:
  name: understudy-model
  labels: {app.kubernetes.io/name: understudy-model}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: understudy-model}
  ports:
    - {name: grpc, port: 50052, appProtocol: grpc}
    - {name: metrics, port: 9465}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: understudy-model}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: understudy-model}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: understudy-model}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: understudy-model}
