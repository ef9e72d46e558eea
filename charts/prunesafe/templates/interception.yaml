{{- if dig "intercept" "groups" list (.Values.config | default dict) }}
{{- /*
The right to update CRDs must outlive an upgrade or rollback that ends interception, or the CRDs
could not be restored. The server gives it an owner, so an uninstall still removes it.
*/}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false" }}
{{- $kept := dict "root" . "suffix" "-intercept" "account" (include "prunesafe.name" .) "annotations" $keep "clusterScoped" true -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "prunesafe.metadata" $kept }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    resourceNames: [{{ include "prunesafe.name" . }}-intercept]
    verbs: [get, update]
---
{{ include "prunesafe.binding" $kept }}
---
{{- /* After an uninstall, when the replicas have lost their rights and cannot open the CRDs again. */}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $namespaced := dict "root" . "suffix" "-restore-crds" "annotations" $hook }}
{{- $clusterScoped := merge (dict "clusterScoped" true) $namespaced }}
apiVersion: v1
kind: ServiceAccount
{{ include "prunesafe.metadata" $namespaced }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "prunesafe.metadata" $clusterScoped }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, update]
---
{{ include "prunesafe.binding" $clusterScoped }}
---
apiVersion: batch/v1
kind: Job
{{ include "prunesafe.metadata" (dict "root" . "suffix" "-restore-crds" "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec:
  template:
    spec:
      serviceAccountName: {{ include "prunesafe.name" . }}-restore-crds
      restartPolicy: OnFailure
      {{- include "prunesafe.pod" . | nindent 6 }}
      containers:
        - name: restore-crds
          {{- include "prunesafe.container" . | nindent 10 }}
          args: [restore-crds]
{{- end }}
