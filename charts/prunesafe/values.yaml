# prunesafe's configuration file: see docs/configuration.md. A change needs no restart.
config: {}

image:
  repository: prunesafe
  # The default is the chart's appVersion. A released chart also pins the image's digest, unless you change repository or tag.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

rbac:
  # prunesafe reads custom resources to restore erased fields, and to count the objects that a CRD change would harm.
  # By default, prunesafe reads the objects of every CRD. If you list API groups here, prunesafe reads only those
  # groups, and cannot protect the other groups.
  readGroups: []

# Scans the cluster regularly, and publishes the findings as report objects and gauges: see docs/scan.md.
scan:
  enabled: false
  schedule: "17 * * * *"
  # The alert PrunesafeScanStopped fires if no scan has completed for this long.
  overdueAfter: 3h
  # Also scans Secrets and Helm releases. The scan's account may then read every Secret.
  secrets: false

# Reserves capacity in the API server. Otherwise prunesafe's reads could queue behind the writes that wait for prunesafe.
flowSchema:
  enabled: true
  # Kubernetes' own priority levels have 245 shares together.
  concurrencyShares: 20

certificates:
  # generated: the replicas share a CA and a certificate, and renew both.
  # certManager: cert-manager issues the certificate.
  # secret: you provide tls.crt, tls.key and ca.crt in the Secret secretName.
  source: generated
  # In hours, minutes or seconds. A certificate is renewed after two thirds of its lifetime.
  lifetime: 2160h
  caLifetime: 43800h
  # For certManager. By default, the chart creates its own CA.
  issuerRef: {}
  secretName: ""
  # A CA in PEM. If you set this value, only clients with a certificate from that CA may call the webhook.
  clientCA: ""

# Private GKE clusters let the API server reach only 443 and 10250. For EKS Fargate and others, see docs/install.md.
port: 10250
adminPort: 8081
service:
  port: 443
# For clusters whose API server cannot reach pods. Also change port, because the kubelet uses 10250.
hostNetwork: false

logging:
  format: json
  level: info

replicas: 2
# How long a replica keeps serving after SIGTERM, while Kubernetes removes the replica from the Service.
shutdownDelay: 5s
resources:
  requests: {cpu: 50m, memory: 64Mi}
  # Room for a burst of the largest requests: see docs/limits.md. A CPU limit would delay writes.
  limits: {memory: 512Mi}
podDisruptionBudget:
  enabled: true
# By default, replicas prefer different nodes and zones.
topologySpreadConstraints: []
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. Empty means everyone.
  webhookFrom: []
  adminFrom: []
