# Adds TLS, logins and ACLs to the cluster of compose.yaml. In deploy/:
#
#   ./make-secrets
#   docker compose -f compose.yaml -f compose.secure.yaml up
#
# Clients log in by SCRAM, and brokers know each other by certificate.
# docs/deploy.md says how to go on.
name: firn-secure

x-settings: &settings
  FIRN_LISTENERS: INTERNAL://0.0.0.0:9092,HOST://0.0.0.0:19092,BROKERS://0.0.0.0:9091
  FIRN_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:SASL_SSL,HOST:SASL_SSL,BROKERS:SSL
  FIRN_SSL_KEYSTORE_TYPE: PEM
  FIRN_SSL_KEYSTORE_LOCATION: /run/secrets/broker.pem
  FIRN_SSL_TRUSTSTORE_TYPE: PEM
  FIRN_SSL_TRUSTSTORE_LOCATION: /run/secrets/ca.pem

  FIRN_INTER_BROKER_LISTENER_NAME: BROKERS
  FIRN_LISTENER_NAME_BROKERS_SSL_CLIENT_AUTH: required

  # Compose turns $$ into $, and the broker then reads the file.
  FIRN_CONFIG_PROVIDERS: directory
  FIRN_SASL_ENABLED_MECHANISMS: SCRAM-SHA-512
  FIRN_SASL_SCRAM_INITIAL_USERNAME: admin
  FIRN_SASL_SCRAM_INITIAL_PASSWORD: $${directory:/run/secrets:admin-password}

  FIRN_AUTHORIZER_CLASS_NAME: org.apache.kafka.metadata.authorizer.StandardAuthorizer
  FIRN_SUPER_USERS: User:admin;User:CN=broker

  FIRN_HTTP_TLS_ENABLE: "true"
  FIRN_HTTP_PASSWORD: $${directory:/run/secrets:http-password}
  # For the health check.
  SSL_CERT_FILE: /run/secrets/ca.pem

x-broker: &broker
  networks: [default, storage]
  volumes:
    - type: bind
      source: ${SECRETS:-./secrets}/firn
      target: /run/secrets
      read_only: true
      bind: { create_host_path: false, selinux: z }
  healthcheck:
    test: [CMD, firn, health, "https://127.0.0.1:9680"]
    interval: 3s
    timeout: 5s
    start_period: 5m

services:
  firn-1:
    <<: *broker
    environment:
      <<: *settings
      FIRN_ADVERTISED_LISTENERS: INTERNAL://firn-1:9092,HOST://127.0.0.1:9092,BROKERS://firn-1:9091

  firn-2:
    <<: *broker
    environment:
      <<: *settings
      FIRN_ADVERTISED_LISTENERS: INTERNAL://firn-2:9092,HOST://127.0.0.1:9093,BROKERS://firn-2:9091

  firn-3:
    <<: *broker
    environment:
      <<: *settings
      FIRN_ADVERTISED_LISTENERS: INTERNAL://firn-3:9092,HOST://127.0.0.1:9094,BROKERS://firn-3:9091

  # etcd holds the users and the ACLs, and MinIO the records. Neither has TLS
  # here, so they share a network with the brokers alone, and publish no port.
  etcd:
    networks: [storage]

  minio:
    networks: [storage]
    ports: !reset []

networks:
  storage: { internal: true }
