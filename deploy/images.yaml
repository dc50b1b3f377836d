# Tells kustomize that the operator's one variable names an image too.
images:
- kind: Deployment
  path: spec/template/spec/containers/env/value
