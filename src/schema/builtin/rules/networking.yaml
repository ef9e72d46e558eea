core.v1.Service:
  Name: [*dns-label, {<<: *dns-label-with-initial, until: "1.33"}]
  Required: [spec]
core.v1.ServiceSpec:
  type: {enum: [ClusterIP, NodePort, LoadBalancer, ExternalName]}
  selector: *labels
  sessionAffinity: {enum: [None, ClientIP]}
  externalTrafficPolicy: {enum: [Cluster, Local]}
  internalTrafficPolicy: {enum: [Cluster, Local]}
  ipFamilyPolicy: {enum: [SingleStack, PreferDualStack, RequireDualStack]}
  ipFamilies: {items: {enum: [IPv4, IPv6]}}
  externalIPs: {items: *ip}
  clusterIP: {anyOf: [{const: None}, *ip], says: must be None or an IP address}
  loadBalancerClass: *label-key
  loadBalancerSourceRanges: {items: {<<: *cidr, format: padded-cidr}}
  ports:
    if: {minItems: 2}
    then: {items: {required: [name], says: is required if a Service has several ports}}
  Rules:
    - if: {properties: {type: {enum: [ClusterIP, NodePort, LoadBalancer]}, clusterIP: *ip, clusterIPs: {items: *ip}}}
      then: {required: [ports], properties: {ports: *not-empty}, says: must have a port unless clusterIP is None}
    - if: {required: [type], properties: {type: {const: ExternalName}}}
      then:
        required: [externalName]
        properties:
          externalName: {<<: *dns-name, format: absolute-dns-name}
          clusterIP: {<<: *absent, says: is not allowed for the type ExternalName}
    - if: {required: [type], properties: {type: {enum: [NodePort, LoadBalancer]}}}
      then: {properties: {clusterIP: {not: {const: None}, says: can be None only for the type ClusterIP}}}
    - if: {properties: {type: {const: ClusterIP}}}
      then: {properties: {ports: {items: {properties: {nodePort: {const: 0, says: is allowed only for the types NodePort and LoadBalancer}}}}}}
    - if: {properties: {type: {const: ClusterIP}, externalIPs: {maxItems: 0}}}
      then: {properties: {externalTrafficPolicy: {<<: *absent, says: is allowed only for a Service that is reached from outside}}}
    - if: {properties: {type: {enum: [ClusterIP, NodePort, ExternalName]}}}
      then:
        properties:
          loadBalancerClass: &only-for-load-balancers {<<: *absent, says: is allowed only for the type LoadBalancer}
          allocateLoadBalancerNodePorts: *only-for-load-balancers
          loadBalancerSourceRanges: {maxItems: 0, says: is allowed only for the type LoadBalancer}
    - if: {required: [sessionAffinity], properties: {sessionAffinity: {const: ClientIP}}}
      then: {properties: {sessionAffinityConfig: {properties: {clientIP: {properties: {timeoutSeconds: {minimum: 1, maximum: 86400}}}}}}}
  Relations:
    - unique: [ports/*/name]
    - uniquePorts: ports/*/port
core.v1.ServicePort:
  name: *dns-label
  port: *port
  nodePort: *port-or-zero
  protocol: *protocol
  targetPort: {<<: *port-or-name, minimum: 0, format: port-name-or-empty}
  appProtocol: *label-key
core.v1.Endpoints:
  Name: *dns-name
core.v1.EndpointAddress:
  ip: *ip
core.v1.EndpointPort:
  name: *dns-label
  port: *port
  protocol: *protocol
discovery.v1.EndpointSlice:
  Name: *dns-name
  addressType: {enum: [IPv4, IPv6, FQDN]}

networking.v1.Ingress:
  Name: *dns-name
  Required: [spec]
networking.v1.IngressSpec:
  ingressClassName: *dns-name
  Rules:
    anyOf: [{required: [defaultBackend]}, {required: [rules], properties: {rules: *not-empty}}]
    says: must have rules or a defaultBackend
networking.v1.IngressRule:
  host: [*host, {not: {type: string, format: ip}, says: "must be a DNS name, not an IP address"}]
networking.v1.IngressTLS:
  hosts: {items: *host}
  secretName: *dns-name
networking.v1.HTTPIngressRuleValue:
  paths: *not-empty
networking.v1.HTTPIngressPath:
  path: {goPattern: ^/, says: must start with a slash}
  pathType: {enum: [Exact, Prefix, ImplementationSpecific]}
  Rules:
    - if: {required: [pathType], properties: {pathType: {enum: [Exact, Prefix]}}}
      then:
        required: [path]
        properties:
          path: {not: {type: string, goPattern: '//|/\.\.?(/|$)|%2[fF]'}, says: "must have no //, /./, /../ or %2F"}
networking.v1.IngressBackend:
  OneOf: [service, resource]
networking.v1.IngressServiceBackend:
  Required: [port]
  name: [*dns-label, {<<: *dns-label-with-initial, until: "1.33"}]
networking.v1.ServiceBackendPort:
  name: *port-name
  number: *port-or-zero
  Rules:
    oneOf: [{required: [name]}, {required: [number], properties: {number: {not: {const: 0}}}}]
    says: must have either a name or a number
networking.v1.IngressClass:
  Name: *dns-name
  Required: [spec]
networking.v1.IngressClassSpec:
  Required: [controller]
  controller:
    maxLength: 250
    goPattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?/[-A-Za-z0-9/._~%!$&'()*+,;=:]+$
    says: must be a domain, a slash and a path, such as example.com/controller

networking.v1.NetworkPolicy:
  Name: *dns-name
networking.v1.NetworkPolicySpec:
  policyTypes: {maxItems: 2, items: {enum: [Ingress, Egress]}}
networking.v1.NetworkPolicyPort:
  protocol: *protocol
  port: *port-or-name
  endPort: *port
  Rules: {dependencies: {endPort: {required: [port], properties: {port: {not: {type: string}, says: must be a number if endPort is set}}}}}
  Relations:
    - atMost: {values: port, bounds: endPort}
networking.v1.NetworkPolicyPeer:
  Rules:
    - {minProperties: 1, says: "must have a podSelector, a namespaceSelector or an ipBlock"}
    - dependencies: {ipBlock: {maxProperties: 1, says: cannot have a selector beside an ipBlock}}
networking.v1.IPBlock:
  cidr: *cidr
  except: {items: *cidr}

