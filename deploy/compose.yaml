# Three brokers, etcd and MinIO, for trying Firn on one machine:
#
#   docker compose -f deploy/compose.yaml up
#
# With --profile monitoring before "up", also Prometheus and Grafana.
# docs/deploy.md has the addresses and the variables.
name: firn

x-firn: &firn
  image: ${BROKER_IMAGE:-firn:local}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges=true"]

x-broker: &broker
  <<: *firn
  # A broker hands its partitions over and syncs its logs before it exits.
  stop_grace_period: 1m
  depends_on:
    etcd: { condition: service_healthy }
    minio: { condition: service_healthy }

x-settings: &settings
  FIRN_LOG_DIRS: /var/lib/firn/data
  # INTERNAL has the default port, so that the firn command needs no address
  # when it is run in a broker's container.
  FIRN_LISTENERS: INTERNAL://0.0.0.0:9092,HOST://0.0.0.0:19092
  FIRN_HTTP_LISTENER: 0.0.0.0:9680
  FIRN_ETCD_ENDPOINTS: http://etcd:2379
  FIRN_REMOTE_STORAGE_URL: minio://firn/data
  FIRN_REMOTE_STORAGE_ENDPOINT: http://minio:9000
  FIRN_REMOTE_STORAGE_CREATE_BUCKET: "true"
  FIRN_REMOTE_STORAGE_ACCESS_KEY: &user ${MINIO_ROOT_USER:-minioadmin}
  FIRN_REMOTE_STORAGE_SECRET_KEY: &password ${MINIO_ROOT_PASSWORD:-minioadmin}
  # Docker gives containers its client's proxy, which cannot reach these names.
  NO_PROXY: etcd,minio

x-settings-file: &settings-file ./cluster.properties:/etc/firn/server.properties:ro,z

x-healthcheck: &healthcheck
  interval: 3s
  timeout: 5s
  start_period: 1m

services:
  firn-1:
    <<: *broker
    environment:
      <<: *settings
      FIRN_NODE_ID: 1
      FIRN_ADVERTISED_LISTENERS: INTERNAL://firn-1:9092,HOST://127.0.0.1:9092
    ports: ["127.0.0.1:9092:19092", "127.0.0.1:9680:9680"]
    volumes: [*settings-file, "firn-1:/var/lib/firn"]

  firn-2:
    <<: *broker
    environment:
      <<: *settings
      FIRN_NODE_ID: 2
      FIRN_ADVERTISED_LISTENERS: INTERNAL://firn-2:9092,HOST://127.0.0.1:9093
    ports: ["127.0.0.1:9093:19092", "127.0.0.1:9681:9680"]
    volumes: [*settings-file, "firn-2:/var/lib/firn"]

  firn-3:
    <<: *broker
    environment:
      <<: *settings
      FIRN_NODE_ID: 3
      FIRN_ADVERTISED_LISTENERS: INTERNAL://firn-3:9092,HOST://127.0.0.1:9094
    ports: ["127.0.0.1:9094:19092", "127.0.0.1:9682:9680"]
    volumes: [*settings-file, "firn-3:/var/lib/firn"]

  etcd:
    image: ${ETCD_IMAGE:-quay.io/coreos/etcd:v3.7.3}
    entrypoint: [etcd]
    command:
      - --name=etcd
      - --data-dir=/var/lib/etcd/data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --log-level=warn
    volumes: ["etcd:/var/lib/etcd", "probe:/probe:ro"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, /probe/firn, health, "http://127.0.0.1:2379/readyz"]
    depends_on:
      probe: { condition: service_completed_successfully }

  minio:
    image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z}
    # The image's own entry point is a shell script.
    entrypoint: [minio]
    command: [server, /data, "--console-address=:9001"]
    environment:
      MINIO_ROOT_USER: *user
      MINIO_ROOT_PASSWORD: *password
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9001:9001"]
    volumes: ["minio:/data", "probe:/probe:ro"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, /probe/firn, health, "http://127.0.0.1:9000/minio/health/cluster"]
    depends_on:
      probe: { condition: service_completed_successfully }

  # Builds Firn's image, and exits. Docker fills a new volume from the image,
  # which gives etcd and MinIO a health check that needs nothing of theirs.
  probe:
    <<: *firn
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: [GO_IMAGE]
    command: [--version]
    network_mode: none
    volumes: ["probe:/usr/local/bin"]
    healthcheck: { disable: true }

  prometheus:
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-quay.io/prometheus/prometheus:v3.5.0}
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro,z
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro,z
      - prometheus:/prometheus

  grafana:
    profiles: [monitoring]
    image: ${GRAFANA_IMAGE:-docker.io/grafana/grafana:12.1.0}
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/firn.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      NO_PROXY: prometheus
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/firn.yaml:ro,z
      - ./monitoring/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/firn.yaml:ro,z
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/firn.json:ro,z
    depends_on: [prometheus]

volumes:
  firn-1:
  firn-2:
  firn-3:
  etcd:
  minio:
  probe:
  prometheus:
