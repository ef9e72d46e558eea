{{- /*
A write keeps its seat in the API server while it waits for a webhook. If our reads shared those
seats, they would queue behind the very writes that wait for them.
*/}}
{{- if .Values.flowSchema.enabled -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ include "prunesafe.metadata" (dict "root" . "clusterScoped" true) }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.flowSchema.concurrencyShares }}
    limitResponse:
      type: Queue
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 1000}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "prunesafe.metadata" (dict "root" . "clusterScoped" true) }}
spec:
  {{- /* After Kubernetes' own components, and before its schema for all ServiceAccounts. */}}
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: {{ include "prunesafe.name" . }}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "prunesafe.name" . }}
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {verbs: ["*"], nonResourceURLs: ["*"]}
{{- end }}
