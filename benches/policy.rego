# The least that OPA must do for the same two decisions. It knows one CRD, as the paths of each version's fields in
# data.known, and one label. It gives no hint, and does not ask who has set the label.
# A value that has a rule of its own would cost OPA more than one that is worked out in place.
package system

unknown contains field if {
	manifest := json.unmarshal(input.request.object.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"])
	walk(manifest.spec, [steps, _])
	count(steps) > 0
	field := concat("/", array.concat(["spec"], [key | some key in steps; is_string(key)]))
	not data.known[input.request.kind.version][field]
}

response := {"uid": input.request.uid, "allowed": false, "status": {"message": concat(", ", unknown)}} if {
	count(unknown) > 0
} else := {"uid": input.request.uid, "allowed": true, "patchType": "JSONPatch", "patch": removal} if {
	input.request.object.metadata.labels["app.kubernetes.io/instance"]
	removal := base64.encode(`[{"op":"remove","path":"/metadata/labels/app.kubernetes.io~1instance"}]`)
} else := {"uid": input.request.uid, "allowed": true}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
