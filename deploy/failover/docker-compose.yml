# Three nodes that elect their primary through etcd, for Compose 1.29 or later. See docs/docker.md.

x-config: &config ../docker/lapse.conf:/etc/lapse/lapse.conf:ro
x-secrets: &secrets secrets:/secrets:ro

x-server: &server
  restart: unless-stopped
  read_only: true
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

x-node: &node
  <<: *server
  image: ${LAPSE_IMAGE:-lapse}
  entrypoint:
    [lapsed, /etc/lapse/lapse.conf, --etcd-endpoints, "http://etcd:2379", --cluster-name, lapse]
  networks: [default, elections]
  depends_on:
    password: {condition: service_completed_successfully}

services:
  password:
    extends: {file: ../docker-compose.yml, service: password}

  # It has no password, so only the nodes can reach it.
  etcd:
    <<: *server
    image: ${LAPSE_IMAGE:-lapse}-etcd
    build:
      context: .
      args:
        BASE: ${LAPSE_BASE:-debian:12-slim}
    command: >-
      --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://etcd:2379
      --auto-compaction-retention 1h
    networks: [elections]
    volumes: ["etcd:/data"]

  node-1:
    <<: *node
    command: >-
      --peer-host node-1
      --replica-announce-port ${LAPSE_NODE_1_PORT:-6391}
      --replica-announce-grpc-port ${LAPSE_NODE_1_GRPC_PORT:-7391}
      --sentinel-port 26379
      --sentinel-announce-port ${LAPSE_NODE_1_SENTINEL_PORT:-26391}
    ports:
      - 127.0.0.1:${LAPSE_NODE_1_PORT:-6391}:6379
      - 127.0.0.1:${LAPSE_NODE_1_GRPC_PORT:-7391}:7379
      - 127.0.0.1:${LAPSE_NODE_1_HTTP_PORT:-8391}:8379
      - 127.0.0.1:${LAPSE_NODE_1_SENTINEL_PORT:-26391}:26379
    volumes: [*config, *secrets, "node-1:/data"]

  node-2:
    <<: *node
    command: >-
      --peer-host node-2
      --replica-announce-port ${LAPSE_NODE_2_PORT:-6392}
      --replica-announce-grpc-port ${LAPSE_NODE_2_GRPC_PORT:-7392}
      --sentinel-port 26379
      --sentinel-announce-port ${LAPSE_NODE_2_SENTINEL_PORT:-26392}
    ports:
      - 127.0.0.1:${LAPSE_NODE_2_PORT:-6392}:6379
      - 127.0.0.1:${LAPSE_NODE_2_GRPC_PORT:-7392}:7379
      - 127.0.0.1:${LAPSE_NODE_2_HTTP_PORT:-8392}:8379
      - 127.0.0.1:${LAPSE_NODE_2_SENTINEL_PORT:-26392}:26379
    volumes: [*config, *secrets, "node-2:/data"]

  node-3:
    <<: *node
    command: >-
      --peer-host node-3
      --replica-announce-port ${LAPSE_NODE_3_PORT:-6393}
      --replica-announce-grpc-port ${LAPSE_NODE_3_GRPC_PORT:-7393}
      --sentinel-port 26379
      --sentinel-announce-port ${LAPSE_NODE_3_SENTINEL_PORT:-26393}
    ports:
      - 127.0.0.1:${LAPSE_NODE_3_PORT:-6393}:6379
      - 127.0.0.1:${LAPSE_NODE_3_GRPC_PORT:-7393}:7379
      - 127.0.0.1:${LAPSE_NODE_3_HTTP_PORT:-8393}:8379
      - 127.0.0.1:${LAPSE_NODE_3_SENTINEL_PORT:-26393}:26379
    volumes: [*config, *secrets, "node-3:/data"]

  cli:
    extends: {file: ../docker-compose.yml, service: cli}
    profiles: [cli]
    environment:
      LAPSE_URL: "127.0.0.1:${LAPSE_NODE_1_GRPC_PORT:-7391},127.0.0.1:${LAPSE_NODE_2_GRPC_PORT:-7392},127.0.0.1:${LAPSE_NODE_3_GRPC_PORT:-7393}"

networks:
  elections: {internal: true}

volumes:
  secrets:
  etcd:
  node-1:
  node-2:
  node-3:
