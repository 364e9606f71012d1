{{- $jobs := .Values.jobs }}
{{- $at := splitList ":" $jobs.train.at }}
{{- $commands := dict "refresh" (list "bestsellers" "refresh") "catalog" (list "catalog" "update") "train" (list "model" "train") }}
{{- $schedules := dict "refresh" $jobs.refresh.schedule "catalog" $jobs.catalog.schedule "train" (printf "%d %d * * *" (atoi (last $at)) (atoi (first $at))) }}
{{- range $store := include "understudy.stores" . | fromYaml }}
{{- $settings := fromToml $store.text }}
{{- $needed := dict "refresh" true "catalog" (kindIs "string" $settings.catalog) "train" (and $.Values.model.enabled (include "understudy.modelsAreShared" $)) }}
{{- range $job, $command := $commands }}
{{- if get $needed $job }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "understudy.metadata" (list $ (print "understudy-" $job $store.suffix)) | nindent 2 }}
spec:
  schedule: {{ get $schedules $job | quote }}
  timeZone: {{ $settings.timezone | default "UTC" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy: # Status 1 and 2 need a person; 75 may pass by itself.
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [1, 2]}}]
      activeDeadlineSeconds: 7200
      template:
        {{- include "understudy.pod" (list $ (print "understudy-" $job) "jobs" dict) | nindent 8 }}
          restartPolicy: Never
          containers:
            - args: {{ append $command "--keep-rollback" | toJson }}
              {{- include "understudy.job" (list $ $job $store.file $jobs.pod) | nindent 14 }}
          volumes:
            - {name: config, configMap: {name: understudy}}
            - {name: tmp, emptyDir: {}} # Large exports spill here.
            {{- include "understudy.sourceVolumes" $ | nindent 12 }}
            {{- if eq $job "train" }}
            {{- include "understudy.modelsVolume" $ | nindent 12 }}
            {{- end }}
            {{- include "understudy.items" $jobs.pod.volumes | indent 12 }}
{{- end }}
{{- end }}
{{- end }}
