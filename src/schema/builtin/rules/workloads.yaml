apps.v1.Deployment: &workload
  Name: *dns-name
  Required: [spec]
apps.v1.DaemonSet: *workload
apps.v1.ReplicaSet: *workload
apps.v1.StatefulSet:
  Name: *dns-label
  Required: [spec]

apps.v1.DaemonSetSpec: &controller
  minReadySeconds: *not-negative
  revisionHistoryLimit: *not-negative
  selector: &selector
    anyOf:
      - {required: [matchLabels], properties: {matchLabels: {minProperties: 1}}}
      - {required: [matchExpressions], properties: {matchExpressions: *not-empty}}
    says: must not be empty
  template: &named-lasting-pods
    - properties: {spec: *host-names}
    - &lasting-pods
      properties:
        spec:
          properties:
            restartPolicy: {enum: [Always]}
            activeDeadlineSeconds: {<<: *absent, says: is allowed only for a Pod or a Job}
  Relations: &selects-its-pods
    - selects: {selector: selector, labels: template/metadata/labels}
apps.v1.ReplicaSetSpec:
  Required: [template]
  replicas: *not-negative
  minReadySeconds: *not-negative
  selector: *selector
  template: *named-lasting-pods
  Relations: *selects-its-pods
apps.v1.DeploymentSpec:
  <<: *controller
  replicas: *not-negative
  progressDeadlineSeconds: *positive
  Relations:
    - selects: {selector: selector, labels: template/metadata/labels}
    - atMost: {values: minReadySeconds, bounds: progressDeadlineSeconds, default: 600}
apps.v1.DeploymentStrategy:
  type: {enum: [RollingUpdate, Recreate]}
  Rules:
    - if: {required: [type], properties: {type: {const: Recreate}}}
      then: {properties: {rollingUpdate: &only-for-rolling {<<: *absent, says: is allowed only for the type RollingUpdate}}}
apps.v1.RollingUpdateDeployment:
  maxUnavailable: *count-or-share
  maxSurge: *count-or-percentage
  Rules:
    - if: {required: [maxSurge], properties: {maxSurge: {enum: [0, 0%]}}}
      then: {properties: {maxUnavailable: {not: {enum: [0, 0%]}, says: cannot be 0 while maxSurge is 0}}}
apps.v1.DaemonSetUpdateStrategy:
  type: {enum: [RollingUpdate, OnDelete]}
  Rules:
    - if: {properties: {type: {const: RollingUpdate}}}
      then: {properties: {rollingUpdate: {properties: {maxUnavailable: *count-or-share, maxSurge: *count-or-share}}}}
apps.v1.StatefulSetSpec:
  <<: *controller
  replicas: *not-negative
  revisionHistoryLimit: {}
  # It names its pods itself.
  template: *lasting-pods
  podManagementPolicy: {enum: [OrderedReady, Parallel]}
  serviceName: *dns-label
apps.v1.StatefulSetUpdateStrategy:
  type: [{enum: [RollingUpdate, OnDelete, Recreate]}, {enum: [RollingUpdate, OnDelete], until: "1.36"}]
  Rules:
    - if: {required: [type], properties: {type: {const: OnDelete}}}
      then: {properties: {rollingUpdate: *only-for-rolling}}
apps.v1.RollingUpdateStatefulSetStrategy:
  partition: *not-negative
apps.v1.StatefulSetOrdinals:
  start: *not-negative
apps.v1.StatefulSetPersistentVolumeClaimRetentionPolicy:
  whenDeleted: {enum: [Retain, Delete]}
  whenScaled: {enum: [Retain, Delete]}

batch.v1.Job:
  Name: *dns-name
  Required: [spec]
  Rules:
    - if: {properties: {spec: {properties: {manualSelector: {const: false}}}}}
      then: {properties: {metadata: {properties: {name: {maxLength: 63}}}}}
batch.v1.JobSpec:
  parallelism: *not-negative
  completions: *not-negative
  backoffLimit: *not-negative
  activeDeadlineSeconds: *not-negative
  ttlSecondsAfterFinished: *not-negative
  completionMode: {enum: [NonIndexed, Indexed]}
  podReplacementPolicy: {enum: [TerminatingOrFailed, Failed]}
  template:
    properties:
      spec:
        allOf:
          - *host-names
          - required: [restartPolicy]
            properties: {restartPolicy: {enum: [OnFailure, Never]}}
            says: must be OnFailure or Never in a Job, at the same level as containers
  Rules:
    - if: {required: [completionMode, parallelism], properties: {completionMode: {const: Indexed}}}
      then: {required: [completions]}
batch.v1.PodFailurePolicy:
  Optional: [rules]
batch.v1.PodFailurePolicyRule:
  action: {enum: [FailJob, FailIndex, Ignore, Count]}
batch.v1.PodFailurePolicyOnExitCodesRequirement:
  operator: {enum: [In, NotIn]}
batch.v1.CronJob:
  Name: [*dns-name, {maxLength: 52}]
  Required: [spec]
batch.v1.JobTemplateSpec:
  Required: [spec]
batch.v1.CronJobSpec:
  schedule:
    format: schedule
    says: must be a cron schedule of five fields, such as 0 3 * * *, or a shortcut such as @daily. A time zone belongs in timeZone
  timeZone:
    goPattern: ^(posix|right|[A-Z][A-Za-z0-9._+-]{0,13})(/[A-Za-z0-9._+][A-Za-z0-9._+-]{0,13})*$
    says: must be the name of a time zone, such as Europe/Paris
  concurrencyPolicy: {enum: [Allow, Forbid, Replace]}
  startingDeadlineSeconds: *not-negative
  successfulJobsHistoryLimit: *not-negative
  failedJobsHistoryLimit: *not-negative

autoscaling.v1.HorizontalPodAutoscaler: *workload
autoscaling.v2.HorizontalPodAutoscaler: *workload
autoscaling.v1.HorizontalPodAutoscalerSpec: &autoscaler
  minReplicas: *not-negative
  maxReplicas: *positive
  scaleTargetRef:
    if: {required: [kind], properties: {kind: {goPattern: '^[A-Za-z0-9]+$', not: {const: ReplicationController}}}}
    then: {required: [apiVersion], properties: {apiVersion: {goPattern: /, says: "must include the target's API group, as in apps/v1"}}}
  Relations:
    - atMost: {values: minReplicas, bounds: maxReplicas}
autoscaling.v2.HorizontalPodAutoscalerSpec: *autoscaler
autoscaling.v1.CrossVersionObjectReference: &target
  kind: *path-segment
  name: *path-segment
autoscaling.v2.CrossVersionObjectReference: *target
autoscaling.v2.MetricSpec:
  type: {enum: [Resource, ContainerResource, Pods, Object, External]}
  Rules:
    - {if: {required: [type], properties: {type: {const: Resource}}}, then: {required: [resource]}}
    - {if: {required: [type], properties: {type: {const: ContainerResource}}}, then: {required: [containerResource]}}
    - {if: {required: [type], properties: {type: {const: Pods}}}, then: {required: [pods]}}
    - {if: {required: [type], properties: {type: {const: Object}}}, then: {required: [object]}}
    - {if: {required: [type], properties: {type: {const: External}}}, then: {required: [external]}}
autoscaling.v2.MetricIdentifier:
  Unchecked: [selector]
autoscaling.v2.MetricTarget:
  type: {enum: [Utilization, Value, AverageValue]}
  averageUtilization: *positive
  averageValue: *amount
  value: *amount
  Rules:
    anyOf: [{required: [averageUtilization]}, {required: [averageValue]}, {required: [value]}]
    says: must have averageUtilization, averageValue or value
autoscaling.v2.HPAScalingRules:
  stabilizationWindowSeconds: {minimum: 0, maximum: 3600}
  selectPolicy: {enum: [Max, Min, Disabled]}
  policies: {minItems: 1}
autoscaling.v2.HPAScalingPolicy:
  type: {enum: [Pods, Percent]}
  value: *positive
  periodSeconds: {minimum: 1, maximum: 1800}

policy.v1.PodDisruptionBudget:
  Name: *path-segment
policy.v1.PodDisruptionBudgetSpec:
  minAvailable: *count-or-share
  maxUnavailable: *count-or-share
  unhealthyPodEvictionPolicy: {enum: [IfHealthyBudget, AlwaysAllow]}
  Rules: {dependencies: {minAvailable: {properties: {maxUnavailable: {<<: *absent, says: cannot be set together with minAvailable}}}}}
scheduling.v1.PriorityClass:
  Name: *dns-name
  preemptionPolicy: {enum: [PreemptLowerPriority, Never]}
  Rules:
    - if: {properties: {metadata: {properties: {name: {not: {enum: [system-cluster-critical, system-node-critical]}}}}}}
      then: {properties: {value: {maximum: 1000000000}}}
node.v1.RuntimeClass:
  Name: *dns-name
  handler: *dns-label

