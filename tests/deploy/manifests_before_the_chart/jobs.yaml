apiVersion: batch/v1
kind: CronJob
metadata: {name: understudy-refresh}
spec:
  schedule: "0 4 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy: # Status 1 and 2 need a person; 75 may pass by itself.
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [1, 2]}}]
      activeDeadlineSeconds: 7200
      template:
        metadata:
          labels: {app.kubernetes.io/name: understudy-refresh}
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: refresh
              image: understudy
              args: [bestsellers, refresh, /exports/orders]
              env:
                - {name: UNDERSTUDY_CONFIG, value: /config/understudy.toml}
                - {name: UNDERSTUDY_REDIS_URL, valueFrom: {secretKeyRef: {name: understudy, key: redis-url}}}
                - {name: UNDERSTUDY_USER_KEY, valueFrom: {secretKeyRef: {name: understudy, key: user-key}}}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 3Gi}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: exports, mountPath: /exports, readOnly: true}
                - {name: config, mountPath: /config, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: exports, persistentVolumeClaim: {claimName: understudy-exports, readOnly: true}}
            - {name: config, configMap: {name: understudy}}
            - {name: tmp, emptyDir: {}} # Large exports spill here.
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: understudy-train}
spec:
  schedule: "30 4 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy: # Status 1 and 2 need a person; 75 may pass by itself.
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [1, 2]}}]
      activeDeadlineSeconds: 7200
      template:
        metadata:
          labels: {app.kubernetes.io/name: understudy-train}
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: train
              image: understudy
              args: [model, train, /exports/orders, --out=/models]
              env:
                - {name: UNDERSTUDY_CONFIG, value: /config/understudy.toml}
                - {name: UNDERSTUDY_REDIS_URL, valueFrom: {secretKeyRef: {name: understudy, key: redis-url}}}
                - {name: UNDERSTUDY_USER_KEY, valueFrom: {secretKeyRef: {name: understudy, key: user-key}}}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 8Gi}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: models, mountPath: /models}
                - {name: exports, mountPath: /exports, readOnly: true}
                - {name: config, mountPath: /config, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: models, persistentVolumeClaim: {claimName: understudy-models}}
            - {name: exports, persistentVolumeClaim: {claimName: understudy-exports, readOnly: true}}
            - {name: config, configMap: {name: understudy}}
            - {name: tmp, emptyDir: {}} # Large exports spill here.
---
# The shop's export job writes orders/ here.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: understudy-exports}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: understudy-models}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
