# The Service knn-service leads to these routers, which find the pods through the headless Service knn-service-pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: knn-router
  labels:
    app.kubernetes.io/name: knn-router
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: knn-router
  template:
    metadata:
      labels:
        app.kubernetes.io/name: knn-router
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: haproxy
          image: haproxy:3.2
          ports:
            - name: http
              containerPort: 8080
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 512Mi}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: configuration
              mountPath: /usr/local/etc/haproxy
      volumes:
        - name: configuration
          configMap:
            name: knn-router
