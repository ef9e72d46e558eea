{{- if and .Values.hostNetwork (has 10250 (list (int .Values.port) (int .Values.adminPort))) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: set port to a free one, such as 9443" }}
{{- end }}
{{- $tlsSecret := include "prunesafe.tlsSecret" . -}}
apiVersion: apps/v1
kind: Deployment
{{ include "prunesafe.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network a new pod needs the port that an old one holds. */}}
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  selector:
    matchLabels:
      {{- include "prunesafe.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "prunesafe.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- with .Values.certificates.clientCA }}
      {{- /* It is read once, at start. */}}
      {{- $_ := set $annotations "prunesafe.dev/client-ca" (sha256sum .) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "prunesafe.name" . }}
      {{- include "prunesafe.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "prunesafe.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: prunesafe
          {{- include "prunesafe.container" . | nindent 10 }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --name={{ include "prunesafe.name" . }}
            - --service-port={{ .Values.service.port }}
            - --listen=$(POD_IP):{{ .Values.port }}
            - --admin-listen=$(POD_IP):{{ .Values.adminPort }}
            - --config=/etc/prunesafe/config/config.yaml
            - --log-format={{ .Values.logging.format }}
            - --log-level={{ .Values.logging.level }}
            - --shutdown-delay={{ .Values.shutdownDelay }}
            - --read-role={{ include "prunesafe.name" . }}-read
            {{- if (.Values.scan).enabled }}
            - --scan-totals={{ include "prunesafe.name" . }}-scan
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-cert=/etc/prunesafe/tls/tls.crt
            - --tls-key=/etc/prunesafe/tls/tls.key
            - --tls-ca=/etc/prunesafe/tls/ca.crt
            {{- else }}
            - --cert-lifetime={{ .Values.certificates.lifetime }}
            - --ca-lifetime={{ .Values.certificates.caLifetime }}
            {{- end }}
            {{- if .Values.certificates.clientCA }}
            - --client-ca=/etc/prunesafe/config/client-ca.crt
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: webhook, containerPort: {{ .Values.port }}}
            - {name: admin, containerPort: {{ .Values.adminPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/prunesafe/config, readOnly: true}
            {{- if $tlsSecret }}
            - {name: tls, mountPath: /etc/prunesafe/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "prunesafe.name" . }}
        {{- with $tlsSecret }}
        - name: tls
          secret:
            secretName: {{ . | quote }}
        {{- end }}
