# A CA and a serving certificate that live outside the Helm release. Apply this, then install the
# chart with certificates.source=secret and certificates.secretName=prunesafe-tls.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: prunesafe-self-signed, namespace: prunesafe}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: prunesafe-ca, namespace: prunesafe}
spec:
  isCA: true
  commonName: prunesafe CA
  secretName: prunesafe-ca
  duration: 43800h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: prunesafe-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: prunesafe, namespace: prunesafe}
spec:
  ca: {secretName: prunesafe-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: prunesafe, namespace: prunesafe}
spec:
  secretName: prunesafe-tls
  dnsNames: [prunesafe.prunesafe.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: prunesafe}
