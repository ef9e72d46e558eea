# The same decisions for OPA, written to be fast: the schemas are compiled beforehand into trees of
# field names (data.schemas), and the only hint is the one that the denial needs.
package prunesafe

import rego.v1

request := input.request

manifest := parsed if {
	parsed := json.unmarshal(request.object.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"])
	parsed.apiVersion == request.object.apiVersion
	parsed.kind == request.kind.kind
	parsed.metadata.name == request.name
}

versions := data.schemas[request.kind.group][request.kind.kind]

unknown contains keys if {
	schema := versions[request.kind.version]
	walk(manifest, [path, _])
	last := count(path) - 1
	is_string(path[last])
	keys := [key | some key in path; is_string(key)]
	parent := object.get(schema, array.slice(keys, 0, count(keys) - 1), true)
	is_object(parent)
	not parent[path[last]]
}

hint(keys) := sprintf("It exists in %s: set apiVersion to %s/%s.", [names[0], request.kind.group, names[0]]) if {
	names := [name | some name, schema in versions; object.get(schema, keys, false)]
	count(names) > 0
} else := "The installed CRD may be older than this manifest."

messages := [message |
	some keys in unknown
	message := sprintf(
		"%s %q: %s is not in %s and would be dropped.\n%s",
		[request.kind.kind, request.name, concat(".", keys), manifest.apiVersion, hint(keys)],
	)
]

answer(response) := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union({"uid": request.uid, "allowed": true}, response),
}

validate := answer({"allowed": false, "status": {"code": 400, "message": concat("\n", messages)}}) if {
	count(messages) > 0
} else := answer({})

removed[label] := request.object.metadata.labels[label] if {
	request.kind.group == ""
	request.kind.kind == "Secret"
	startswith(request.userInfo.username, "system:serviceaccount:")
	not regex.match(`(argocd-application-controller|:kustomize-controller|:helm-controller|:velero)$`, request.userInfo.username)
	some label in ["app.kubernetes.io/instance", "argocd.argoproj.io/instance", "applyset.kubernetes.io/part-of"]
	request.object.metadata.labels[label]
	not is_deployers(label)
}

is_deployers(label) if {
	some entry in request.object.metadata.managedFields
	entry.fieldsV1["f:metadata"]["f:labels"][concat("", ["f:", label])]
	regex.match(`^(argocd|helm|kubectl|Terraform)`, entry.manager)
}

mutate := answer({"patchType": "JSONPatch", "patch": base64.encode(json.marshal(array.concat(removals, [record])))}) if {
	count(removed) > 0
	removals := [{"op": "remove", "path": concat("/", ["/metadata/labels", replace(label, "/", "~1")])} | some label, _ in removed]
	kept := {"prunesafe.dev/removed-labels": json.marshal(removed)}
	record := {"op": "add", "path": "/metadata/annotations", "value": object.union(object.get(request.object.metadata, "annotations", {}), kept)}
} else := answer({})
