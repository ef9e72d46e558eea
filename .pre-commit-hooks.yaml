- id: prunesafe
  name: prunesafe
  description: Finds the fields that Kubernetes would drop
  entry: prunesafe check
  language: rust
  types_or: [yaml, json]
  # One run, so that CRDs and ServiceAccounts among the files count for all of them.
  require_serial: true
