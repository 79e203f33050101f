# The server. docs/kubernetes.md says how to make the image, the secret and the volume of models.
apiVersion: v1
kind: Service
metadata:
  name: stagewise
spec:
  selector:
    app.kubernetes.io/name: stagewise-server
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stagewise-server
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: stagewise-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stagewise-server
    spec:
      # Longer than the pause before the stop, and --drain, together.
      terminationGracePeriodSeconds: 75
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
        - name: server
          image: stagewise:local
          args:
            - serve
            - model=/models/model.onnx
            - --http=0.0.0.0:8000
            - --grpc=0.0.0.0:8001
            - --api-keys=/etc/stagewise/api-keys
            - --workers=stagewise-workers:7000
            - --keys=/etc/stagewise
            - --drain=60
            - --log-format=json
          env:
            # Where a language model's checkpoint is converted.
            - {name: XDG_CACHE_HOME, value: /var/cache/stagewise}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          # The ports open when the workers have compiled the model, which may take ten minutes.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # Stages that are moving between workers do not take the server out of service at once.
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 6
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          lifecycle:
            # SIGTERM closes the ports, so the service must first stop sending connections here.
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /etc/stagewise, readOnly: true}
            - {name: models, mountPath: /models, readOnly: true}
            - {name: cache, mountPath: /var/cache/stagewise}
      volumes:
        - name: keys
          secret:
            secretName: stagewise-keys
            # 0440. Stagewise refuses a key that all users may read, as they may by default.
            defaultMode: 288
        - name: models
          persistentVolumeClaim: {claimName: stagewise-models, readOnly: true}
        - name: cache
          emptyDir: {}
