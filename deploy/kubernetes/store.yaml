# With an s3:// store, remove this claim, and its volume and mount in common.yaml.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 50Gi}
