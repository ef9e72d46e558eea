apiVersion: v1
kind: Service
{{ include "prunesafe.metadata" (dict "root" . "labels" (include "prunesafe.selector" . | fromYaml)) }}
spec:
  selector:
    {{- include "prunesafe.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.service.port }}, targetPort: webhook}
    - {name: admin, port: {{ .Values.adminPort }}, targetPort: admin}
