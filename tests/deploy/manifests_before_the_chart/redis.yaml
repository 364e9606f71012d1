# One server is enough, since no request waits for it. To use your own, drop this file and change
# the Secret's redis-url.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: understudy-redis}
spec:
  serviceName: understudy-redis
  selector:
    matchLabels: {app.kubernetes.io/name: understudy-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: understudy-redis}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: redis:7.4-alpine
          command: [redis-server]
          args: [--bind, 0.0.0.0, --port, "6379", --dir, /data, --appendonly, "yes", --maxmemory, 640mb, --requirepass, $(REDISCLI_AUTH)]
          env:
            - {name: REDISCLI_AUTH, valueFrom: {secretKeyRef: {name: understudy, key: redis-password}}}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec: {command: [sh, -c, "redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG"]}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 5Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: understudy-redis}
spec:
  selector: {app.kubernetes.io/name: understudy-redis}
  ports:
    - {name: redis, port: 6379}
