# A StatefulSet for its volumes: a pod that is replaced while Redis is down keeps its last good copy.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: understudy-gateway}
spec:
  serviceName: understudy-gateway-pods
  podManagementPolicy: Parallel
  # A replica that comes back weeks after a scale-down must not start from the blocks of that time.
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Retain}
  selector:
    matchLabels: {app.kubernetes.io/name: understudy-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: understudy-gateway}
    spec:
      # With service links, a Service named understudy would become the setting UNDERSTUDY_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: understudy-gateway}
      containers:
        - name: gateway
          image: understudy
          args:
            - serve
            - --host=0.0.0.0
            - --port=50051
            - --http-port=8080
            - --health-port=50061 # Probes cannot speak TLS.
            - --metrics-port=9464
            - --model-url=grpc://understudy-model:50052
            - --state-dir=/state/gateway
            - --drain-seconds=5
          env:
            - {name: UNDERSTUDY_CONFIG, value: /config/understudy.toml}
            - {name: UNDERSTUDY_REDIS_URL, valueFrom: {secretKeyRef: {name: understudy, key: redis-url}}}
            - {name: UNDERSTUDY_USER_KEY, valueFrom: {secretKeyRef: {name: understudy, key: user-key}}}
            - {name: UNDERSTUDY_TOKEN, valueFrom: {secretKeyRef: {name: understudy, key: token}}}
            - {name: UNDERSTUDY_MODEL_TOKEN, valueFrom: {secretKeyRef: {name: understudy, key: model-token}}}
            - {name: UNDERSTUDY_METRICS_URL, value: "http://127.0.0.1:9464/metrics"} # For `status`.
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          startupProbe: {grpc: {port: 50061, service: liveness}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {grpc: {port: 50061, service: liveness}, timeoutSeconds: 5}
          # Ready once it knows the blocks, from Redis or its copy, whatever the model does.
          readinessProbe: {grpc: {port: 50061}, periodSeconds: 2, timeoutSeconds: 2}
          resources: # No CPU limit: throttling would turn into timeouts.
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: understudy}}
        - {name: tmp, emptyDir: {medium: Memory}} # The workers' metrics.
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
---
# Headless, for clients that balance over every address, as the Python client does.
apiVersion: v1
kind: Service
metadata:
  name: understudy-gateway-pods
  labels: {app.kubernetes.io/name: understudy-gateway}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: understudy-gateway}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
    - {name: metrics, port: 9464}
---
apiVersion: v1
kind: Service
metadata: {name: understudy-gateway}
spec:
  selector: {app.kubernetes.io/name: understudy-gateway}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
    - {name: http, port: 8080, appProtocol: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: understudy-gateway}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: understudy-gateway}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: understudy-gateway}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: understudy-gateway}
