# Merged into every Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # Workers must not differ in options or version. Events wait in Kafka meanwhile.
  strategy: {type: Recreate}
  template:
    spec:
      automountServiceAccountToken: false
      # They would set variables, and some could begin with FORESHOCK_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: foreshock
          env:
            - {name: FORESHOCK_CONFIG, value: /etc/foreshock/foreshock.toml}
          envFrom:
            - secretRef: {name: foreshock}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/foreshock, readOnly: true}
            - {name: store, mountPath: /var/lib/foreshock}
            - {name: compiled, mountPath: /var/cache/foreshock}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: foreshock}}
        - {name: store, persistentVolumeClaim: {claimName: store}}
        - {name: compiled, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
