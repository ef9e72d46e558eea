core.v1.Pod:
  Name: *dns-name
  Required: [spec]
  spec: &host-names {properties: {hostname: *dns-label, subdomain: *dns-label}}
core.v1.PodTemplate:
  Name: *dns-name
core.v1.PodTemplateSpec:
  Required: [spec]
  metadata: {properties: {labels: *labels, annotations: *annotations}}
  spec: {properties: {ephemeralContainers: {maxItems: 0, says: cannot be set in a template}}}

core.v1.PodSpec:
  containers:
    - {<<: *not-empty, items: {properties: {restartPolicy: {enum: [Always, OnFailure, Never]}}}}
    - until: "1.33"
      items: {properties: {restartPolicy: {<<: *absent, says: is allowed only for init containers}}}
  initContainers:
    until: "1.33"
    items: {properties: {restartPolicy: {enum: [Always]}}}
  restartPolicy: {enum: [Always, OnFailure, Never]}
  dnsPolicy: {enum: [ClusterFirst, ClusterFirstWithHostNet, Default, None]}
  preemptionPolicy: {enum: [PreemptLowerPriority, Never]}
  activeDeadlineSeconds: {minimum: 1, maximum: 2147483647}
  nodeSelector: *labels
  nodeName: *dns-name
  serviceAccountName: *dns-name
  priorityClassName: *dns-name
  runtimeClassName: *dns-name
  Rules:
    - if: {required: [dnsPolicy], properties: {dnsPolicy: {const: None}}}
      then: {required: [dnsConfig], properties: {dnsConfig: {required: [nameservers], properties: {nameservers: *not-empty}}}}
    - if: {required: [hostPID], properties: {hostPID: {const: true}}}
      then: {properties: {shareProcessNamespace: {const: false, says: cannot be on together with hostPID}}}
    - if: {not: {required: [serviceAccountName]}}
      then: {properties: {serviceAccount: *dns-name}}
  Relations:
    - unique: [containers/*/name, initContainers/*/name]
    - unique: [volumes/*/name]
    - refers:
        from: [containers/*/volumeMounts/*/name, initContainers/*/volumeMounts/*/name, containers/*/volumeDevices/*/name]
        to: [volumes/*/name, /spec/volumeClaimTemplates/*/metadata/name]
        what: volume
    - refers: {from: [containers/*/resources/claims/*/name], to: [resourceClaims/*/name], what: resource claim}

core.v1.Container:
  Required: [image]
  name: *dns-label
  imagePullPolicy: {enum: [Always, IfNotPresent, Never]}
  terminationMessagePolicy: {enum: [File, FallbackToLogsOnError]}
  livenessProbe: &decisive-probe {properties: {successThreshold: {maximum: 1}}}
  startupProbe: *decisive-probe
  readinessProbe: {properties: {terminationGracePeriodSeconds: {<<: *absent, says: is not allowed in a readiness probe}}}
  Relations:
    - unique: [ports/*/name]
    - unique: [volumeMounts/*/mountPath]
core.v1.ContainerPort:
  name: *port-name
  containerPort: *port
  hostPort: *port-or-zero
  protocol: *protocol
core.v1.ContainerResizePolicy:
  resourceName: {enum: [cpu, memory]}
  restartPolicy: {enum: [NotRequired, RestartContainer]}
core.v1.ResourceRequirements:
  requests: &resources
    propertyNames:
      format: container-resource
      says: must be cpu, memory, ephemeral-storage, hugepages-SIZE, or a name after a domain and a slash
    additionalProperties: *amount
  limits: *resources
  Relations:
    - atMost: {values: requests, bounds: limits}
core.v1.VolumeMount:
  subPath: *relative-path
  subPathExpr: *relative-path
  mountPropagation: {enum: [None, HostToContainer, Bidirectional]}
  Rules: {dependencies: {subPath: {properties: {subPathExpr: {<<: *absent, says: cannot be set together with subPath}}}}}

core.v1.EnvVar:
  name: &variable-name
    - {format: variable-name, says: "must be printable ASCII, with no ="}
    - until: "1.31"
      goPattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
      says: must be letters, digits, dashes, dots and underscores, and not start with a digit
  Rules: {dependencies: {value: {properties: {valueFrom: {<<: *absent, says: cannot be set together with value}}}}}
core.v1.EnvVarSource:
  OneOf: [fieldRef, resourceFieldRef, configMapKeyRef, secretKeyRef, fileKeyRef]
  fieldRef:
    properties:
      fieldPath:
        format: variable-field
        says: >-
          must be metadata.name, metadata.namespace, metadata.uid, metadata.labels['KEY'], metadata.annotations['KEY'], spec.nodeName,
          spec.serviceAccountName, status.hostIP, status.hostIPs, status.podIP or status.podIPs
core.v1.ObjectFieldSelector:
  apiVersion: {enum: [v1]}
core.v1.ResourceFieldSelector:
  resource:
    goPattern: ^(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.*)$
    says: must be limits or requests, a dot, and cpu, memory, ephemeral-storage or hugepages-SIZE
core.v1.ConfigMapKeySelector: &key-selector
  name: *dns-name
  key: *data-key
core.v1.SecretKeySelector: *key-selector
core.v1.EnvFromSource:
  OneOf: [configMapRef, secretRef]
  prefix: *variable-name
core.v1.ConfigMapEnvSource: &variables-source
  name: {<<: *dns-name, format: dns-name-or-prefix}
core.v1.SecretEnvSource: *variables-source

core.v1.Probe:
  OneOf: [exec, httpGet, tcpSocket, grpc]
  initialDelaySeconds: *not-negative
  timeoutSeconds: *not-negative
  periodSeconds: *not-negative
  successThreshold: *not-negative
  failureThreshold: *not-negative
  terminationGracePeriodSeconds: *positive
core.v1.LifecycleHandler:
  OneOf: [exec, httpGet, tcpSocket, sleep]
core.v1.ExecAction:
  Required: [command]
  command: *not-empty
core.v1.HTTPGetAction:
  port: *port-or-name
  scheme: {enum: [HTTP, HTTPS]}
core.v1.HTTPHeader:
  Optional: [value]
  name: {goPattern: '^[-A-Za-z0-9]+$', says: must be letters and digits and dashes}
core.v1.TCPSocketAction:
  port: *port-or-name
core.v1.GRPCAction:
  port: *port
core.v1.SleepAction:
  Optional: [seconds]
  seconds: *not-negative

core.v1.SecurityContext:
  runAsUser: *id
  runAsGroup: *id
  procMount: {enum: [Default, Unmasked]}
  Rules:
    - if: {required: [privileged], properties: {privileged: {const: true}}}
      then: {properties: {allowPrivilegeEscalation: {const: true, says: cannot be off in a privileged container}}}
core.v1.PodSecurityContext:
  runAsUser: *id
  runAsGroup: *id
  fsGroup: *id
  supplementalGroups: {items: *id}
  fsGroupChangePolicy: {enum: [OnRootMismatch, Always]}
  supplementalGroupsPolicy: {enum: [Merge, Strict]}
  seLinuxChangePolicy: {enum: [Recursive, MountOption]}
  Relations:
    - unique: [sysctls/*/name]
core.v1.Sysctl:
  Optional: [value]
  name:
    maxLength: 253
    goPattern: ^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$
    says: must be a kernel parameter's name, such as net.core.somaxconn
core.v1.SeccompProfile: &profile
  type: {enum: [RuntimeDefault, Unconfined, Localhost]}
  Rules:
    - if: {required: [type], properties: {type: {enum: [RuntimeDefault, Unconfined]}}}
      then: {properties: {localhostProfile: {<<: *absent, says: is allowed only for the type Localhost}}}
core.v1.AppArmorProfile: *profile

core.v1.Toleration:
  key: *label-key
  operator:
    - {enum: [Equal, Exists, Lt, Gt]}
    - {enum: [Equal, Exists], until: "1.34"}
  effect: &taint-effect {enum: [NoSchedule, PreferNoSchedule, NoExecute]}
  Rules:
    - if: {properties: {operator: {const: Equal}}}
      then: {required: [key], properties: {value: *label-value}, says: is required unless the operator is Exists}
    - if: {required: [operator], properties: {operator: {const: Exists}}}
      then: {properties: {value: {<<: *absent, says: cannot be set with the operator Exists}}}
    - dependencies:
        tolerationSeconds: {required: [effect], properties: {effect: {const: NoExecute}}, says: must be NoExecute if tolerationSeconds is set}
core.v1.NodeSelector:
  nodeSelectorTerms: *not-empty
core.v1.NodeSelectorTerm:
  matchFields: {items: {properties: {key: {enum: [metadata.name]}, operator: {enum: [In, NotIn]}, values: {maxItems: 1}}}}
core.v1.NodeSelectorRequirement:
  key: *label-key
  operator: {enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]}
  Rules:
    - *needs-values
    - *takes-no-values
    - if: {required: [operator], properties: {operator: {enum: [Gt, Lt]}}}
      then: {required: [values], properties: {values: {minItems: 1, maxItems: 1}}}
core.v1.PreferredSchedulingTerm:
  Optional: [preference]
  weight: &weight {minimum: 1, maximum: 100}
core.v1.WeightedPodAffinityTerm:
  weight: *weight
core.v1.PodAffinityTerm:
  topologyKey: *label-key
  namespaces: {items: *dns-label}
core.v1.TopologySpreadConstraint:
  maxSkew: *positive
  minDomains: *positive
  whenUnsatisfiable: {enum: [DoNotSchedule, ScheduleAnyway]}
  nodeAffinityPolicy: {enum: [Honor, Ignore]}
  nodeTaintsPolicy: {enum: [Honor, Ignore]}

core.v1.PodDNSConfig:
  nameservers: {maxItems: 3, items: *ip}
  searches: {maxItems: 32, items: {maxLength: 254, goPattern: '^[-._a-z0-9]+$', says: must be a DNS name in lower case}}
core.v1.PodDNSConfigOption:
  Required: [name]
core.v1.HostAlias:
  ip: *ip
  hostnames: {items: *dns-name}
core.v1.PodReadinessGate:
  conditionType: *label-key
core.v1.PodOS:
  name: {enum: [linux, windows]}

