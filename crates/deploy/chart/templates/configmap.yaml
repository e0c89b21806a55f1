apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "weir.name" . | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
binaryData: {{- include "weir.files" . | trim | nindent 2 }}
