apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: knn-service
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: knn-service
  minReplicas: 2
  maxReplicas: 6  # with a rollout's spare pods, at 12 connections each, within PostgreSQL's default 100
  metrics:
    # Single rows are answered on one core, so a pod that is full of them uses half of its two.
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 40
