Forms:
  dns-label: &dns-label
    format: dns-label
    says: must be at most 63 lower-case letters and digits, with dashes between
  dns-label-with-initial: &dns-label-with-initial
    format: dns-label
    goPattern: ^[a-z]
    says: must be at most 63 lower-case letters and digits, with dashes between, and start with a letter
  dns-name: &dns-name
    format: dns-name
    says: must be at most 253 lower-case letters and digits, with dashes and dots between
  dns-name-or-empty: {<<: *dns-name, format: dns-name-or-empty}
  host: &host
    format: host
    says: must be a DNS name in lower case, optionally with *. in front
  path-segment: &path-segment
    format: path-segment
    says: must have no / or %, and must not be . or ..
  label-key: &label-key
    format: label-key
    says: must be at most 63 letters and digits, with dashes, dots and underscores between, and optionally a DNS name and a slash in front
  label-value: &label-value
    format: label-value
    says: must be empty, or at most 63 letters and digits, with dashes, dots and underscores between
  labels: &labels {propertyNames: *label-key, additionalProperties: *label-value}
  annotations: &annotations {propertyNames: {<<: *label-key, format: annotation-key}}
  data-key: &data-key
    format: data-key
    says: must be at most 253 letters, digits, dashes, dots and underscores, and must not be . or start with ..
  relative-path: &relative-path
    format: relative-path
    says: must be a relative path with no .. in it
  port: &port {minimum: 1, maximum: 65535}
  port-or-zero: &port-or-zero {minimum: 0, maximum: 65535}
  port-name: &port-name
    format: port-name
    says: must be at most 15 lower-case letters and digits, with single dashes between and at least one letter
  port-or-name: &port-or-name
    <<: [*port, *port-name]
    says: must be a number from 1 to 65535 without quotes, or a port's name of at most 15 lower-case letters, digits and dashes
  protocol: &protocol {enum: [TCP, UDP, SCTP]}
  ip: &ip {format: ip, says: must be an IP address}
  cidr: &cidr {format: cidr, says: "must be a range of addresses, such as 10.0.0.0/8"}
  not-negative: &not-negative {minimum: 0}
  positive: &positive {minimum: 1}
  id: &id {minimum: 0, maximum: 2147483647}
  file-mode: &file-mode {minimum: 0, maximum: 511, says: "must be a file mode from 0 to 0777, which is 511"}
  amount: &amount {minimum: 0, format: not-negative, says: must not be negative}
  count-or-percentage: &count-or-percentage
    minimum: 0
    goPattern: ^[0-9]+%$
    says: must be a number of at least 0 without quotes, or a percentage
  count-or-share: &count-or-share
    minimum: 0
    goPattern: ^0*([0-9]{1,2}|100)%$
    says: must be a number of at least 0 without quotes, or a percentage of at most 100%
  not-empty: &not-empty {minItems: 1}
  absent: &absent {not: {}}

api.resource.Quantity:
  Rules: {format: quantity, says: "must be a quantity, such as 500m, 2 or 512Mi"}
util.intstr.IntOrString:
  Rules: {type: [integer, string], minimum: -2147483648, maximum: 2147483647}

core.v1.LocalObjectReference:
  Optional: [name]
meta.v1.GroupResource:
  Optional: [group]
meta.v1.LabelSelector:
  matchLabels: *labels
meta.v1.LabelSelectorRequirement:
  key: *label-key
  operator: {enum: [In, NotIn, Exists, DoesNotExist]}
  values: {items: *label-value}
  Rules:
    - &needs-values
      if: {required: [operator], properties: {operator: {enum: [In, NotIn]}}}
      then: {required: [values], properties: {values: *not-empty}}
    - &takes-no-values
      if: {required: [operator], properties: {operator: {enum: [Exists, DoesNotExist]}}}
      then: {properties: {values: {maxItems: 0, says: must be empty with this operator}}}

