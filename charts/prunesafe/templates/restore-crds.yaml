{{- /* After the replicas have lost their rights, or they would open the CRDs again. */ -}}
{{- if hasKey (.Values.config | default dict) "intercept" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $namespaced := dict "root" . "suffix" "-restore-crds" "annotations" $hook }}
{{- $clusterScoped := merge (dict "clusterScoped" true) $namespaced -}}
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
