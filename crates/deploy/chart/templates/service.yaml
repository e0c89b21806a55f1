{{- $stack := .Files.Get "stack.yaml" | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "weir.name" . | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "weir.name" . }}-nodes
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "weir.labels" . | nindent 4 }}
  ports:
    - {name: api, port: 5160}
{{- if $stack.ports }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "weir.name" . | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type | quote }}
  selector: {{- include "weir.labels" . | nindent 4 }}
  ports:
    {{- range $stack.ports }}
    - {name: {{ lower .protocol }}-{{ int .port }}, port: {{ int .port }}, protocol: {{ .protocol }}}
    {{- end }}
{{- end }}
