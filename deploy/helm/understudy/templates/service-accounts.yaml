{{- range $section := compact (list "gateway" "jobs" (ternary "model" "" .Values.model.enabled)) }}
{{- $account := (get $.Values $section).serviceAccount }}
{{- if not $account.name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "understudy.metadata" (list $ (print "understudy-" $section)) | nindent 2 }}
  annotations: {{ toJson $account.annotations }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
