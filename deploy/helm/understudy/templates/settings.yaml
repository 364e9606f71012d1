# The name is fixed, so that a new block reaches running gateways without replacing them.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "understudy.metadata" (list . "understudy") | nindent 2 }}
data:
  understudy.toml: {{ include "understudy.checkedToml" .Values.settings | toJson }}
  {{- range include "understudy.stores" . | fromYaml }}
  {{ .file }}: {{ toJson .text }}
  {{- end }}
