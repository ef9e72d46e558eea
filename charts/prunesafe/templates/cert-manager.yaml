{{- if eq .Values.certificates.source "certManager" }}
{{- $name := include "prunesafe.name" . }}
{{- if not .Values.certificates.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "prunesafe.metadata" (dict "root" . "suffix" "-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "prunesafe.metadata" (dict "root" . "suffix" "-ca") }}
spec:
  isCA: true
  commonName: prunesafe CA
  secretName: {{ $name }}-ca
  duration: {{ .Values.certificates.caLifetime }}
  privateKey: {algorithm: ECDSA}
  issuerRef:
    name: {{ $name }}-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "prunesafe.metadata" (dict "root" .) }}
spec:
  ca:
    secretName: {{ $name }}-ca
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "prunesafe.metadata" (dict "root" .) }}
spec:
  secretName: {{ include "prunesafe.tlsSecret" . }}
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  duration: {{ .Values.certificates.lifetime }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.certificates.issuerRef | default (dict "name" $name) | toJson }}
{{- end }}
