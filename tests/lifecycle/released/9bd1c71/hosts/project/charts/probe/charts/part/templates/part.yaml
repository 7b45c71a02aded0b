apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-part
data:
  values: {{ toJson .Values | quote }}
