# Needs cert-manager. `feedbench-operator manifests` prints the same without it.
# To name your image: kustomize edit set image feedbench=registry.example.com/feedbench:1
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, crd.yaml, rbac.yaml, operator.yaml, certificate.yaml, webhook.yaml]
configurations: [images.yaml]
