- id: prunesafe
  name: prunesafe
  description: Finds what Kubernetes would drop or refuse
  entry: prunesafe check
  language: rust
  types_or: [yaml, json]
  # One file's findings depend on others, so it checks what a bare `prunesafe check` does.
  pass_filenames: false
