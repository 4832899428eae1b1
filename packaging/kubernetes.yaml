# Stoker on Kubernetes. Set the image, the address of Redis and your keyspaces below, and then:
#
#   kubectl create secret generic stoker --from-literal=mysql-dsn='stoker:PASSWORD@tcp(mysql:3306)/shop'
#   kubectl apply -f kubernetes.yaml
#   kubectl exec deploy/stoker -- stoker check
#
# A change to the ConfigMap or the Secret takes effect with `kubectl rollout restart deploy/stoker`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stoker
  labels:
    app.kubernetes.io/name: stoker
data:
  config.hcl: |
    redis {
      addresses = ["redis:6379"]
      password  = env("STOKER_REDIS_PASSWORD", "")
    }

    mysql {
      dsn = env("STOKER_MYSQL_DSN")
    }

    # Probes and scrapes come to the pod's address. Whoever can reach it can read the names of hot keys.
    http {
      listen = ":9466"
    }

    keyspace "product" {
      key   = "product:<id>"
      query = "SELECT id, name FROM product"
      ttl   = "30m"

      format {
        preset = "plain" # plain values, and no null marker
      }
      hotkey {}
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stoker
  labels:
    app.kubernetes.io/name: stoker
spec:
  # The pods share the work through leases in Redis. Each has its own budget of queries.
  replicas: 2
  # A pod is ready once Redis and MySQL have let it in, so an update with a wrong DSN stops no old pod.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stoker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stoker
      # Scrape the pods and not a Service's address, which leaves out those that are not ready.
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9466"
    spec:
      # The drain takes up to 12 s, and may follow that of a reload.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: stoker
      containers:
        - name: stoker
          image: stoker:local # built from the Dockerfile, and pushed to your registry
          args: [run]
          env:
            - name: STOKER_MYSQL_DSN
              valueFrom:
                secretKeyRef:
                  name: stoker
                  key: mysql-dsn
            - name: STOKER_REDIS_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: stoker
                  key: redis-password
                  optional: true
          ports:
            - name: http
              containerPort: 9466
          # Not /healthz, which also fails while Redis or MySQL is down. /livez answers from the start,
          # so there is no startup probe.
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          # Go keeps its heap near 115 MB. The build of a Bloom filter takes 1.2 bytes an id besides, so raise
          # the limit from 200 million ids in all. A limit on CPU would only delay refreshes and leases.
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 512Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          # A bad configuration then shows in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/stoker
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: stoker
