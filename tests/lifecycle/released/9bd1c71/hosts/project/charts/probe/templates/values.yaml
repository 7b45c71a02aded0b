apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-values
data:
  values: {{ omit .Values "part" | toJson | quote }}
{{- if .Values.broken }}
  not a valid key {{ .Values.broken }}: x
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-random
stringData:
  password: {{ randAlphaNum 16 }}
