# Run once, by itself, where fsGroup does not apply to ReadWriteMany volumes (NFS, by default).
# It is not in the kustomization, because it needs root.
apiVersion: batch/v1
kind: Job
metadata: {name: understudy-own-models-volume, namespace: understudy}
spec:
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: chown
          image: busybox:1.37
          command: [chown, "10001:10001", /models]
          securityContext: {runAsUser: 0, allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [CHOWN]}}
          volumeMounts: [{name: models, mountPath: /models}]
      volumes: [{name: models, persistentVolumeClaim: {claimName: understudy-models}}]
