apiVersion: v1
kind: ServiceAccount
metadata: {name: feedbench-operator, namespace: "feedbench-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: feedbench-operator}
rules:
- {apiGroups: [feedbench.dev], resources: [benchmarkjobs], verbs: [get, list, watch]}
- {apiGroups: [feedbench.dev], resources: [benchmarkjobs/status, benchmarkjobs/finalizers], verbs: [update]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create]}
# It reads and changes no Secret, not even its own.
- {apiGroups: [""], resources: [secrets, services], verbs: [create]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: feedbench-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: feedbench-operator}
subjects:
- {kind: ServiceAccount, name: feedbench-operator, namespace: "feedbench-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: feedbench-operator, namespace: "feedbench-system"}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [feedbench-operator], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: feedbench-operator, namespace: "feedbench-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: feedbench-operator}
subjects:
- {kind: ServiceAccount, name: feedbench-operator, namespace: "feedbench-system"}
---
# For those who can make Jobs and read Secrets anyway. Not for `view`: a BenchmarkJob can hold credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: feedbench-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [feedbench.dev]
  resources: [benchmarkjobs]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
