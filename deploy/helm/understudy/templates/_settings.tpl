{{/* Parses the text of a settings file. The result is for `fromToml`, which cannot fail by itself. */}}
{{- define "understudy.checkedToml" -}}
{{- $text := trimPrefix "\ufeff" . -}}
{{- with (fromToml $text).Error }}{{ fail (print "the settings are not TOML: " .) }}{{ end -}}
{{- $values := fromToml $text | toJson -}}
{{- if regexMatch `"([a-z]+[-_])?token":|"user[-_]key":|"redis[-_]url":|://[^/@" ]*:[^/@" ]+@|[?&;6]password=` $values -}}
{{- fail "the settings go into a ConfigMap, so they must hold no token, user_key, redis_url or password: use the Secrets named by `secret` and `sources.secret`" -}}
{{- end -}}
{{- $text -}}
{{- end -}}

{{/* As YAML, by store: a suffix for the names of its objects, and its settings file. */}}
{{- define "understudy.stores" -}}
{{- $root := . -}}
{{- range $name, $text := .Values.stores | default (dict "default" "") }}
{{- $settings := include "understudy.checkedToml" $root.Values.settings | fromToml }}
{{- $settings = mergeOverwrite $settings (include "understudy.checkedToml" $text | fromToml) }}
{{- if $root.Values.stores }}{{ $_ := set $settings "store" $name }}{{ end }}
{{- $slug := regexReplaceAll "[^a-z0-9]+" (lower $name) "-" | trunc 24 | trimAll "-" }}
{{- if ne $slug $name }}{{ $slug = print $slug "-" (sha256sum $name | trunc 6) | trimPrefix "-" }}{{ end }}
{{ toJson $name }}:
  suffix: {{ ternary "" (print "-" $slug) (eq $name "default") | quote }}
  file: store-{{ $slug }}.toml
  text: {{ toToml $settings | toJson }}
{{- end }}
{{- end -}}

{{/* Changes with each setting that a server reads only when it starts. */}}
{{- define "understudy.settingsChecksum" -}}
{{- $settings := include "understudy.checkedToml" .Values.settings | fromToml -}}
{{- $serve := omit ($settings.serve | default dict) "blocked" "switched_off" -}}
{{- list (omit $settings "blocked" "switched_off" "serve") $serve | toJson | sha256sum -}}
{{- end -}}

{{/* Not empty if several pods can reach the models. */}}
{{- define "understudy.modelsAreShared" -}}
{{- if and .Values.models.url .Values.models.sharedClaim }}{{ fail "set models.url or models.sharedClaim, not both" }}{{ end -}}
{{- or .Values.models.url .Values.models.sharedClaim -}}
{{- end -}}

{{- define "understudy.models" -}}
{{- .Values.models.url | default "/models" -}}
{{- end -}}
