core.v1.Namespace:
  Name: *dns-label
core.v1.ServiceAccount:
  Name: *dns-name
coordination.v1.Lease:
  Name: *dns-name
core.v1.ConfigMap:
  Name: *dns-name
  data: &data {propertyNames: *data-key}
  binaryData: *data
core.v1.Secret:
  Name: *dns-name
  data: *data
  stringData: *data
  Rules:
    - if: {required: [type], properties: {type: {const: kubernetes.io/tls}}}
      then:
        allOf:
          - anyOf:
              - {required: [data], properties: {data: {required: [tls.crt]}}}
              - {required: [stringData], properties: {stringData: {required: [tls.crt]}}}
          - anyOf:
              - {required: [data], properties: {data: {required: [tls.key]}}}
              - {required: [stringData], properties: {stringData: {required: [tls.key]}}}
        says: must have the keys tls.crt and tls.key, because of its type
    - if: {required: [type], properties: {type: {const: kubernetes.io/dockerconfigjson}}}
      then:
        anyOf:
          - {required: [data], properties: {data: {required: [.dockerconfigjson]}}}
          - {required: [stringData], properties: {stringData: {required: [.dockerconfigjson]}}}
        says: must have the key .dockerconfigjson, because of its type
    - if: {required: [type], properties: {type: {const: kubernetes.io/service-account-token}}}
      then: {properties: {metadata: {required: [annotations], properties: {annotations: {required: [kubernetes.io/service-account.name]}}}}}

core.v1.ResourceQuota:
  Name: *dns-name
core.v1.ResourceQuotaSpec:
  hard:
    additionalProperties: *amount
    propertyNames:
      goPattern: '/|^(requests\.)?hugepages-|^((requests|limits)\.)?(cpu|memory|ephemeral-storage)$|^(requests\.)?storage$|^(pods|services(\.nodeports|\.loadbalancers)?|secrets|configmaps|persistentvolumeclaims|replicationcontrollers|resourcequotas)$'
      says: must be a resource that a quota knows, such as requests.cpu, pods or count/jobs.batch
  scopes: {items: {enum: [Terminating, NotTerminating, BestEffort, NotBestEffort, PriorityClass, CrossNamespacePodAffinity, VolumeAttributesClass]}}
# One without a name is given one.
core.v1.LimitRange:
  Rules: {properties: {metadata: {properties: {name: *dns-name}}}}
  Optional: [metadata]
core.v1.LimitRangeSpec:
  Optional: [limits]
core.v1.LimitRangeItem:
  type: {anyOf: [{enum: [Pod, Container, PersistentVolumeClaim]}, {goPattern: /}], says: "must be Pod, Container or PersistentVolumeClaim"}
  Relations:
    - atMost: {values: min, bounds: max}
    - atMost: {values: defaultRequest, bounds: default}
    - atMost: {values: default, bounds: max}

rbac.v1.Role:
  Name: *path-segment
  rules: {items: {properties: {nonResourceURLs: {maxItems: 0, says: is allowed only for a ClusterRole}}}}
rbac.v1.ClusterRole:
  Name: *path-segment
rbac.v1.AggregationRule:
  Required: [clusterRoleSelectors]
  clusterRoleSelectors: *not-empty
rbac.v1.PolicyRule:
  verbs: *not-empty
  Rules:
    - if: {properties: {nonResourceURLs: {maxItems: 0}}}
      then: {required: [apiGroups, resources], properties: {apiGroups: *not-empty, resources: *not-empty}}
    - if: {required: [nonResourceURLs], properties: {nonResourceURLs: *not-empty}}
      then: {properties: {apiGroups: {maxItems: 0}, resources: {maxItems: 0}}, says: cannot be in one rule with nonResourceURLs}
rbac.v1.RoleBinding:
  Name: *path-segment
  roleRef: {properties: {kind: {enum: [Role, ClusterRole]}}}
rbac.v1.ClusterRoleBinding:
  Name: *path-segment
  roleRef: {properties: {kind: {enum: [ClusterRole]}}}
rbac.v1.RoleRef:
  apiGroup: &rbac-group {enum: [rbac.authorization.k8s.io]}
  name: *path-segment
# A ServiceAccount's namespace is for the rule rbac-subject.
rbac.v1.Subject:
  kind: {enum: [ServiceAccount, User, Group]}
  Rules:
    - if: {required: [kind], properties: {kind: {const: ServiceAccount}}}
      then: {properties: {name: *dns-name, apiGroup: {<<: *absent, says: must be empty for a ServiceAccount}}}
    - if: {required: [kind], properties: {kind: {enum: [User, Group]}}}
      then: {properties: {apiGroup: *rbac-group}}

