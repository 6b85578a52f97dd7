apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: foreshock
          image: foreshock-worker
          args: [worker, --metrics, "0.0.0.0:9750"]
          ports: [{name: metrics, containerPort: 9750}]
          startupProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 5, failureThreshold: 24}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, timeoutSeconds: 10, periodSeconds: 30}
          # The limit leaves room for training the first model.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
---
# For Prometheus: its DNS name lists every pod, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: worker}
  ports: [{name: metrics, port: 9750}]
