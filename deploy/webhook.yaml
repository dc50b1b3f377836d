apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: feedbench-operator
  annotations: {cert-manager.io/inject-ca-from: feedbench-system/feedbench-operator}
webhooks:
- name: benchmarkjob.feedbench.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 20
  rules:
  - {apiGroups: [feedbench.dev], apiVersions: [v1beta1], resources: [benchmarkjobs], operations: [CREATE, UPDATE]}
  clientConfig:
    service: {name: feedbench-operator, namespace: "feedbench-system", path: /validate}
