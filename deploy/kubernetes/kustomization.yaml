apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - router.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
configMapGenerator:
  - name: knn-router
    files: [haproxy.cfg]
images:
  - name: knn-service
    newName: registry.example.com/knn-service  # where you pushed the image
    newTag: 0.1.0
