apiVersion: v1
kind: Service
metadata:
  name: knn-service
  labels:
    app.kubernetes.io/name: knn-service
spec:
  selector:
    app.kubernetes.io/name: knn-service
  ports:
    - name: http
      port: 80
      targetPort: http
