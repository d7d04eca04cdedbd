apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  model: {{ .Values.model }}
---
apiVersion: monitoring.example.com/v1
kind: Dashboard
metadata:
  name: {{ .Release.Name }}
