# Only neural models use the GPU. Without them, remove it and use the image foreshock-worker.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: trainer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: trainer}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: foreshock
          image: foreshock-trainer
          args: [trainer, --metrics, "0.0.0.0:9750"]
          ports: [{name: metrics, containerPort: 9750}]
          startupProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 5, failureThreshold: 24}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, timeoutSeconds: 10, periodSeconds: 30}
          resources:
            requests: {cpu: "2", memory: 4Gi, nvidia.com/gpu: 1}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
---
# For Prometheus: its DNS name lists every pod, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: trainer
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: trainer}
  ports: [{name: metrics, port: 9750}]
