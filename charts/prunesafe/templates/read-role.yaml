{{- if not .Values.rbac.readGroups }}
{{- $name := include "prunesafe.name" . }}
{{- /*
The server writes the ClusterRole itself, as only it knows the installed CRDs. That takes the right to
escalate, so this policy says what the role may hold.
*/}}
{{- $read := dict "root" . "suffix" "-read" "account" $name "clusterScoped" true -}}
{{ include "prunesafe.binding" $read }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "prunesafe.metadata" $read }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        resources: [clusterroles]
        resourceNames: [{{ $name }}-read]
        operations: [CREATE, UPDATE]
        scope: "*"
  variables:
    - name: rules
      expression: "has(object.rules) && object.rules != null ? object.rules : []"
  validations:
    - expression: variables.rules.all(rule, rule.verbs.all(verb, verb in ['get', 'list']))
      message: this role may hold only get and list
    - expression: >-
        variables.rules.all(rule, !has(rule.nonResourceURLs) && rule.apiGroups.all(group,
        group.contains('.') && !(group in {{ .Files.Get "files/built-in-groups.yaml" | fromYamlArray | toJson }})))
      message: this role may name only the API groups of custom resources
    - expression: >-
        variables.rules.all(rule, !has(rule.resources) ||
        rule.resources.all(resource, !resource.contains('*') && !resource.contains('/')))
      message: this role may name no wildcard and no subresource
    - expression: >-
        !has(object.aggregationRule) &&
        !(has(object.metadata.labels) && object.metadata.labels.exists(key, key.contains('aggregate')))
      message: this role may take no part in aggregation
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "prunesafe.metadata" $read }}
spec:
  policyName: {{ $name }}-read
  validationActions: [Deny]
{{- end }}
