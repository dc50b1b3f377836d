apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: feedbench-operator, namespace: "feedbench-system"}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: feedbench-operator, namespace: "feedbench-system"}
spec:
  secretName: feedbench-operator-tls
  dnsNames: [feedbench-operator.feedbench-system.svc]
  issuerRef: {name: feedbench-operator}
