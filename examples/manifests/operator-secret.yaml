# As Strimzi's user operator writes it: with the label by which Argo CD knows what it owns.
apiVersion: v1
kind: Secret
metadata:
  name: shop-user
  namespace: shop
  labels:
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: strimzi-user-operator
stringData:
  password: example-not-a-real-value
