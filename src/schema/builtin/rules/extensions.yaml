admissionregistration.v1.ValidatingWebhookConfiguration: &webhooks
  Name: *dns-name
  Relations:
    - unique: [webhooks/*/name]
admissionregistration.v1.MutatingWebhookConfiguration: *webhooks
admissionregistration.v1.ValidatingWebhook: &webhook
  name: {<<: *dns-name, goPattern: '\..*\.', says: must be a DNS name with at least two dots}
  failurePolicy: {enum: [Fail, Ignore]}
  matchPolicy: {enum: [Exact, Equivalent]}
  sideEffects: {enum: [None, NoneOnDryRun]}
  timeoutSeconds: {minimum: 1, maximum: 30}
  admissionReviewVersions:
    - {contains: {enum: [v1, v1beta1]}, says: must have v1 or v1beta1}
    - items: *dns-label-with-initial
admissionregistration.v1.MutatingWebhook:
  <<: *webhook
  reinvocationPolicy: {enum: [Never, IfNeeded]}
admissionregistration.v1.RuleWithOperations: &operations
  Required: [operations, apiGroups, apiVersions, resources]
  operations: [&any-or-some {minItems: 1, if: {minItems: 2}, then: {items: {not: {const: "*"}, says: "cannot be * if the list has other items"}}},
               {items: {enum: ["*", CREATE, UPDATE, DELETE, CONNECT]}}]
  apiGroups: *any-or-some
  apiVersions: *any-or-some
  resources: *not-empty
  scope: {enum: ["*", Cluster, Namespaced]}
admissionregistration.v1.NamedRuleWithOperations: *operations
admissionregistration.v1.WebhookClientConfig:
  OneOf: [url, service]
  url: {goPattern: '^(?i)https://[^@?#/]+(/[^?#]*)?[?#]?$', says: "must be an https URL with no user, query or fragment"}
admissionregistration.v1.ServiceReference:
  port: *port
  path:
    goPattern: ^(/[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?)*/?$
    says: must start with a slash, and have DNS names between its slashes
admissionregistration.v1.MatchCondition:
  name: *label-key
admissionregistration.v1.ValidatingAdmissionPolicy:
  Name: *dns-name
  Required: [spec]
admissionregistration.v1.ValidatingAdmissionPolicySpec:
  Required: [matchConstraints]
  failurePolicy: {enum: [Fail, Ignore]}
  matchConstraints: {required: [resourceRules]}
admissionregistration.v1.ValidatingAdmissionPolicyBinding:
  Name: *dns-name
  Required: [spec]
admissionregistration.v1.ValidatingAdmissionPolicyBindingSpec:
  Required: [policyName, validationActions]
  policyName: *dns-name
  validationActions: {minItems: 1, items: {enum: [Deny, Warn, Audit]}}

apiregistration.v1.APIService:
  Name: *path-segment
  Required: [spec]
  Relations:
    - namedAfter: [spec/version, spec/group]
apiregistration.v1.APIServiceSpec:
  Required: [version]
  group: *dns-name
  version: *dns-label-with-initial
  groupPriorityMinimum: {minimum: 1, maximum: 20000}
  versionPriority: {minimum: 1, maximum: 1000}
apiregistration.v1.ServiceReference:
  Required: [name, namespace]
  port: *port

apiextensions.v1.CustomResourceDefinition:
  Name: *dns-name
  Relations:
    - namedAfter: [spec/names/plural, spec/group]
apiextensions.v1.CustomResourceDefinitionSpec:
  group: {<<: *dns-name, goPattern: '\.', says: must be a DNS name with a dot}
  scope: {enum: [Namespaced, Cluster]}
  preserveUnknownFields: {const: false, says: "cannot be on: set x-kubernetes-preserve-unknown-fields in the schema instead"}
  Relations:
    - unique: [versions/*/name]
apiextensions.v1.CustomResourceDefinitionNames:
  plural: *dns-label-with-initial
  singular: *dns-label-with-initial
  kind: &kind {maxLength: 63, goPattern: '^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$', says: must be at most 63 letters and digits}
  listKind: *kind
  shortNames: {items: *dns-label-with-initial}
  categories: {items: *dns-label-with-initial}
apiextensions.v1.CustomResourceDefinitionVersion:
  Required: [schema]
  Optional: [served, storage]
  name: *dns-label-with-initial
  schema: {required: [openAPIV3Schema], properties: {openAPIV3Schema: {properties: {type: {enum: [object]}}}}}
apiextensions.v1.CustomResourceColumnDefinition:
  type: {enum: [integer, number, string, boolean, date]}
  jsonPath: {goPattern: '^\.', says: must start with a dot}
apiextensions.v1.CustomResourceConversion:
  strategy: {enum: [None, Webhook]}
