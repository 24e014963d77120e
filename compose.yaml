# A whole cluster on one machine: `docker compose up --build`. See docs/kafka.md.
#
# This Kafka has no login, and whoever reaches it can run commands in the agents' containers. So every port is
# published on loopback only.
name: treadle

x-treadle: &treadle
  build: .
  init: true
  restart: unless-stopped
  environment:
    TREADLE_BUS: kafka://kafka:19092
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,SERVICES://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  scheduler:
    <<: *treadle
    command: [scheduler]
    deploy:
      replicas: 2

  usage:
    <<: *treadle
    command: [usage]

  # These two share the audit store, which is a file.
  projection:
    <<: *treadle
    command: [projection]
    volumes: ["audit:/data"]

  gateway:
    <<: *treadle
    command: [gateway, --listen, "0.0.0.0:7420"]
    ports: ["127.0.0.1:7420:7420"]
    volumes: ["audit:/data"]

  agent-1:
    <<: *treadle
    command: [agent, --run, --node, agent-1, --rack, r1, --cpu, "2", --memory, 2Gi]
    volumes: ["agent-1:/data"]

  agent-2:
    <<: *treadle
    command: [agent, --run, --node, agent-2, --rack, r2, --cpu, "2", --memory, 2Gi]
    volumes: ["agent-2:/data"]

volumes:
  kafka:
  audit:
  agent-1:
  agent-2:
