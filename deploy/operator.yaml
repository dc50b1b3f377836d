apiVersion: apps/v1
kind: Deployment
metadata: {name: feedbench-operator, namespace: "feedbench-system"}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: feedbench-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: feedbench-operator}
    spec:
      serviceAccountName: feedbench-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: operator
        image: "feedbench:latest"
        command: [feedbench-operator, run]
        args:
        - --image=$(BENCHMARK_IMAGE)
        - --tls-dir=/run/tls
        - --webhook-address=0.0.0.0:9443
        - --health-address=0.0.0.0:8080
        env:
        - {name: BENCHMARK_IMAGE, value: "feedbench:latest"}
        ports:
        - {name: webhook, containerPort: 9443}
        - {name: metrics, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tls, mountPath: /run/tls, readOnly: true}
      volumes:
      - name: tls
        secret: {secretName: feedbench-operator-tls}
---
apiVersion: v1
kind: Service
metadata: {name: feedbench-operator, namespace: "feedbench-system"}
spec:
  selector: {app.kubernetes.io/name: feedbench-operator}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
  - {name: metrics, port: 8080, targetPort: metrics}
