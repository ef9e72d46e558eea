apiVersion: v1
kind: ConfigMap
{{ include "prunesafe.metadata" (dict "root" .) }}
data:
  config.yaml: |
    {{- toYaml (.Values.config | default dict) | nindent 4 }}
  {{- with .Values.certificates.clientCA }}
  client-ca.crt: {{ . | quote }}
  {{- end }}
