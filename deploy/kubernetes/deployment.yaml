# The Secret knn-service holds `database` (a PostgreSQL URL), `api-key` and, if you want one, `read-key`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: knn-service
  labels:
    app.kubernetes.io/name: knn-service
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: knn-service
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: knn-service
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # a Service named knn would set KNN_PORT
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: knn-service
      containers:
        - name: knn-service
          image: knn-service
          ports:
            - name: http
              containerPort: 8000
          env:
            # Keep serving after SIGTERM until load balancers have heard that the pod is going.
            - name: KNN_DRAIN_SECONDS
              value: "10"
            - name: KNN_DATABASE
              valueFrom:
                secretKeyRef: {name: knn-service, key: database}
            - name: KNN_API_KEY
              valueFrom:
                secretKeyRef: {name: knn-service, key: api-key}
            - name: KNN_READ_KEY
              valueFrom:
                secretKeyRef: {name: knn-service, key: read-key, optional: true}
          # Threads follow the CPU limit, and --max-memory the memory limit.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          # On an unusual CPU, a new pod compiles its kernels first.
          startupProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /data
      volumes:
        - name: scratch
          emptyDir:
            sizeLimit: 4Gi
