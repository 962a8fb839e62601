apiVersion: v1
kind: Service
metadata:
  name: knn-service
  labels:
    app.kubernetes.io/name: knn-service
spec:
  selector:
    app.kubernetes.io/name: knn-router
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: v1
kind: Service
metadata:
  name: knn-service-pods
  labels:
    app.kubernetes.io/name: knn-service
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: knn-service
  ports:
    - name: http
      port: 8000
      targetPort: http
