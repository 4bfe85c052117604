# Three gateways before a Service named "api". Set the image and the upstream, and create the
# Secret "sluice" with the keys store-url, key-secret and admin-token; see docs/reference/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice
data:
  sluice.yaml: |
    listen: ":8080"
    admin:
      listen: ":9090"
      token: ${env:SLUICE_ADMIN_TOKEN}
    store:
      url: ${env:SLUICE_STORE_URL}
      # Protects hashed keys. It cannot be changed, so keep it with your backups.
      key_secret: ${env:SLUICE_KEY_SECRET}
    # To keep each customer's usage, give all the replicas one ledger.
    # usage: {url: "postgres://sluice@postgres/sluice"}
    # Requests keep coming for a moment after SIGTERM, until the endpoints are updated.
    shutdown_delay: 5s
    # The default follows the limit on open files, which in a container can allow more than the memory does.
    max_connections: 5000
    # List your ingress or load balancer, or every client has its address.
    # trusted_proxies: [10.0.0.0/8]
    log: {format: json}
    rules:
      per-client: {key: ip, limit: [100/min, 10/s]}
    routes:
      - {match: /, upstream: "http://api", rules: [per-client]}
---
apiVersion: apps/v1
# A pod that is replaced in an outage finds its overrides, and what it owes, on its volume.
kind: StatefulSet
metadata:
  name: sluice
spec:
  replicas: 3
  serviceName: sluice
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: sluice}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluice}
    spec:
      automountServiceAccountToken: false
      # Longer than shutdown_delay, drain_timeout and the 17 s that the last charges, usage and spans can take.
      terminationGracePeriodSeconds: 55
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sluice
          image: sluice:local
          args: [serve, --config, /etc/sluice/sluice.yaml]
          env:
            - name: SLUICE_STORE_URL
              valueFrom:
                secretKeyRef: {name: sluice, key: store-url}
            - name: SLUICE_KEY_SECRET
              valueFrom:
                secretKeyRef: {name: sluice, key: key-secret}
            - name: SLUICE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: sluice, key: admin-token}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          # A pod with an empty volume waits for its store's overrides. After that, an outage leaves it ready.
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # The whole folder: a file mounted by subPath is never updated, so it would not reload.
          volumeMounts:
            - {name: config, mountPath: /etc/sluice, readOnly: true}
            - {name: state, mountPath: /var/lib/sluice}
      volumes:
        - name: config
          configMap: {name: sluice}
---
apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  selector: {app.kubernetes.io/name: sluice}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: sluice}
