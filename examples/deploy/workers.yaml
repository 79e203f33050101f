# The workers. docs/kubernetes.md says how to make the image and the secret.
apiVersion: v1
kind: Service
metadata:
  name: stagewise-workers
spec:
  # Headless: the name gives the address of each worker that is ready.
  clusterIP: None
  selector:
    app.kubernetes.io/name: stagewise-worker
  ports:
    - {name: stages, port: 7000, targetPort: stages}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stagewise-worker
spec:
  replicas: 3
  # One at a time, and only when servers have had time to find the new one behind the caches of DNS.
  minReadySeconds: 40
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: stagewise-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stagewise-worker
    spec:
      # Longer than --drain.
      terminationGracePeriodSeconds: 70
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        # The secret's files belong to root, and this group may read them.
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: stagewise:local
          args:
            - worker
            - --listen=0.0.0.0:7000
            - --keys=/etc/stagewise
            - --http=0.0.0.0:7100
            - --api-keys=/etc/stagewise/api-keys
            - --cache=/var/cache/stagewise
            - --cache-size=8GiB
            - --drain=60
            - --log-format=json
          ports:
            - {name: stages, containerPort: 7000}
            - {name: http, containerPort: 7100}
          # A worker takes its threads and its memory from these limits.
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /etc/stagewise, readOnly: true}
            - {name: cache, mountPath: /var/cache/stagewise}
      volumes:
        - name: keys
          secret:
            secretName: stagewise-keys
            # 0440. Stagewise refuses a key that all users may read, as they may by default.
            defaultMode: 288
        - name: cache
          emptyDir: {sizeLimit: 10Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stagewise-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stagewise-worker
