apiVersion: v1
kind: Namespace
metadata:
  name: feedbench-system
