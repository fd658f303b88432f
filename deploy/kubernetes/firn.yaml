# Three brokers, one to a zone, on the etcd of etcd.yaml. Set the image and the bucket,
# and see docs/deploy.md. There is no TLS or login: any pod can connect.
apiVersion: v1
kind: ConfigMap
metadata:
  name: firn
data:
  server.properties: |
    remote.storage.url=s3://my-bucket/firn
    etcd.endpoints=http://firn-etcd-0.firn-etcd:2379,http://firn-etcd-1.firn-etcd:2379,http://firn-etcd-2.firn-etcd:2379

    log.dirs=/var/lib/firn/data
    listeners=PLAINTEXT://0.0.0.0:9092
    http.listener=0.0.0.0:9680

    default.replication.factor=3
    min.insync.replicas=2
    # A consumer that sets client.rack reads from a replica in its own zone.
    replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
---
# Where clients begin: firn.NAMESPACE:9092.
apiVersion: v1
kind: Service
metadata:
  name: firn
spec:
  selector: { app.kubernetes.io/name: firn }
  ports:
    - { name: kafka, port: 9092, targetPort: kafka }
---
# A name for each broker, which the others must reach before it is ready.
apiVersion: v1
kind: Service
metadata:
  name: firn-brokers
  # For Prometheus's discovery, such as a ServiceMonitor's selector.
  labels: { app.kubernetes.io/name: firn }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: firn }
  ports:
    - { name: kafka, port: 9092, targetPort: kafka }
    - { name: http, port: 9680, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: firn
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: firn }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: firn
spec:
  serviceName: firn-brokers
  replicas: 3
  ordinals: { start: 1 }
  # After a crash of all, a partition waits for every one of its replicas.
  podManagementPolicy: Parallel
  # A broker is ready before it is in sync, so a rolling update could stop the next
  # too soon. Delete each pod once 'firn cluster status --safe-to-stop' allows it.
  updateStrategy: { type: OnDelete }
  selector:
    matchLabels: { app.kubernetes.io/name: firn }
  template:
    metadata:
      labels: { app.kubernetes.io/name: firn }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: { app.kubernetes.io/name: firn }
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: firn }
      containers:
        - name: firn
          # Not "latest", or any pod that restarts is upgraded.
          image: registry.example.com/firn:VERSION
          command: [firn, serve, /etc/firn/server.properties]
          # FIRN_REMOTE_STORAGE_ACCESS_KEY and FIRN_REMOTE_STORAGE_SECRET_KEY, unless
          # the pod has an identity of its cloud's.
          envFrom:
            - secretRef: { name: firn, optional: true }
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: FIRN_ADVERTISED_LISTENERS
              value: PLAINTEXT://$(POD_NAME).firn-brokers.$(POD_NAMESPACE).svc:9092
            - name: FIRN_NODE_ID
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" } }
            # From 1.35 on, Kubernetes copies this label from the node when it schedules
            # the pod. Before that it is empty, and the broker has no rack.
            - name: FIRN_BROKER_RACK
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['topology.kubernetes.io/zone']" } }
          ports:
            - { name: kafka, containerPort: 9092 }
            - { name: http, containerPort: 9680 }
          # /healthz answers while logs are recovered, so there is no startup probe.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          # No limits: a broker that is throttled for seconds loses its lease, and the
          # page cache, from which recent records are read, counts as its memory.
          resources:
            requests: { cpu: "1", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/firn, readOnly: true }
            - { name: data, mountPath: /var/lib/firn }
      volumes:
        - name: settings
          configMap: { name: firn }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
