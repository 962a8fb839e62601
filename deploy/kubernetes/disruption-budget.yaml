apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: knn-service
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: knn-service
