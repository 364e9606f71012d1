{{- /* The files in files/ are links to deploy/prometheus and deploy/grafana. */}}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.operator }}
{{- $metadata := include "understudy.metadata" (list . "understudy") | fromYaml }}
{{- $_ := mergeOverwrite $metadata.labels $monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  jobLabel: understudy-job # Gives the job names that the rules expect.
  selector:
    matchExpressions:
      - {key: understudy-job, operator: In, values: [understudy-gateway, understudy-model]}
  endpoints:
    - {port: metrics, interval: 15s}
---
{{- $rules := .Files.Get "files/rules.yml" | fromYaml }}
{{- range $rules.groups }}
{{- range .rules }}
{{- if and .alert $monitoring.runbookUrl }}
{{- $_ := set .annotations "runbook_url" (print $monitoring.runbookUrl "#" (lower .alert)) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  groups: {{- required "files/rules.yml must link to deploy/prometheus/rules.yml" $rules.groups | toYaml | nindent 4 }}
{{- end }}
{{- if $monitoring.dashboard }}
{{- $metadata := include "understudy.metadata" (list . "understudy-dashboard") | fromYaml }}
{{- $_ := mergeOverwrite $metadata.labels $monitoring.dashboardLabels }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  understudy.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
