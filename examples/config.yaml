# yaml-language-server: $schema=../docs/config.schema.json
rules:
  crd-drops-field: {mode: deny}
  reserved-label:
    protectFor:
      users: ["system:serviceaccount:*:strimzi-cluster-operator"]
exemptNamespaces: [kube-system, "sandbox-*"]
exemptions:
  - rules: [unknown-field]
    kinds: [monitoring.coreos.com/Prometheus]
    paths: [spec.storage.volumeClaimTemplate.metadata]
