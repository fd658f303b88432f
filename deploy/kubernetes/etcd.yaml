# Three members of etcd, one to a zone, for the brokers of firn.yaml.
apiVersion: v1
kind: Service
metadata:
  name: firn-etcd
spec:
  clusterIP: None
  # No member is ready until it has found another.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: firn-etcd }
  ports:
    - { name: client, port: 2379, targetPort: client }
    - { name: peer, port: 2380, targetPort: peer }
---
# This etcd has no TLS or users, so only brokers and members may reach its data.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: firn-etcd
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: firn-etcd }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: firn-etcd }
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: firn }
      ports: [{ port: client }]
    - ports: [{ port: metrics }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: firn-etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: firn-etcd }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: firn-etcd
spec:
  serviceName: firn-etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: firn-etcd }
  template:
    metadata:
      labels: { app.kubernetes.io/name: firn-etcd }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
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
            matchLabels: { app.kubernetes.io/name: firn-etcd }
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: firn-etcd }
      containers:
        - name: etcd
          image: quay.io/coreos/etcd:v3.7.3
          command:
            - etcd
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=http://$(POD_NAME).firn-etcd:2379
            - --initial-advertise-peer-urls=http://$(POD_NAME).firn-etcd:2380
            - --initial-cluster=firn-etcd-0=http://firn-etcd-0.firn-etcd:2380,firn-etcd-1=http://firn-etcd-1.firn-etcd:2380,firn-etcd-2=http://firn-etcd-2.firn-etcd:2380
            - --log-level=warn
          # For ETCD_INITIAL_CLUSTER_STATE=existing, when a member is replaced.
          envFrom:
            - configMapRef: { name: firn-etcd, optional: true }
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          ports:
            - { name: client, containerPort: 2379 }
            - { name: peer, containerPort: 2380 }
            - { name: metrics, containerPort: 2381 }
          # A member replays its log before it answers.
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/etcd }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 8Gi }
