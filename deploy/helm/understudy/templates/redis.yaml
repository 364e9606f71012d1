{{- if .Values.redis.enabled }}
{{- $redis := .Values.redis }}
# One server is enough, since no request waits for it.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "understudy.metadata" (list . "understudy-redis") | nindent 2 }}
spec:
  serviceName: understudy-redis
  selector:
    matchLabels: {app.kubernetes.io/name: understudy-redis}
  template:
    {{- include "understudy.pod" (list . "understudy-redis" "redis" dict) | nindent 4 }}
      containers:
        - name: redis
          image: {{ quote $redis.image }}
          {{- include "understudy.confined" . | nindent 10 }}
          command: [sh, -c]
          args: # The password goes through standard input, since anyone on the node can read arguments.
            - |
              password=$(printenv REDISCLI_AUTH | sed 's/["\]/\\&/g')
              exec redis-server - <<END
              bind 0.0.0.0
              port 6379
              dir /data
              appendonly yes
              maxmemory {{ $redis.maxmemory }}
              requirepass "${password:?}"
              END
          env:
            {{- include "understudy.fromSecret" (list . "REDISCLI_AUTH" "redis-password") | nindent 12 }}
            {{- include "understudy.items" $redis.pod.env | indent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec: {command: [sh, -c, "redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG"]}
            timeoutSeconds: 3
          resources: {{ toJson $redis.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "understudy.items" $redis.pod.volumeMounts | indent 12 }}
      {{- with $redis.pod.volumes }}
      volumes: {{ toJson . }}
      {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "understudy.claim" (list . $redis.storage) | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "understudy.metadata" (list . "understudy-redis") | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: understudy-redis}
  ports:
    - {name: redis, port: 6379}
{{- end }}
