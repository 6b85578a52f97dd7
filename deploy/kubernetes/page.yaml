apiVersion: apps/v1
kind: Deployment
metadata:
  name: page
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: page}
  template:
    metadata:
      labels: {app.kubernetes.io/component: page}
    spec:
      containers:
        - name: foreshock
          image: foreshock-worker
          args: [serve, --serve, "0.0.0.0:8750"]
          ports: [{name: http, containerPort: 8750}]
          startupProbe: {httpGet: {path: /, port: http}, periodSeconds: 5, failureThreshold: 24}
          readinessProbe: {httpGet: {path: /, port: http}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /, port: http}, timeoutSeconds: 10, periodSeconds: 30}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: page
spec:
  selector: {app.kubernetes.io/component: page}
  ports: [{name: http, port: 8750}]
