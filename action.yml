name: prunesafe check
description: Finds what Kubernetes would drop from your manifests, or refuse
inputs:
  arguments:
    description: Paths and flags for `prunesafe check`. By default, the command follows `.prunesafe.yaml`.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        CHECK_ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
