{{- define "weir.name" -}}
{{ .Release.Name | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "weir.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "weir.files" -}}
{{- range (.Files.Get "stack.yaml" | fromYaml).files }}
{{ .key }}: {{ $.Files.Get (print "stack/" .path) | b64enc | quote }}
{{- end }}
{{- end }}
