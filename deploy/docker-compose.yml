# A primary, two replicas, Prometheus and Grafana, for Compose 1.29 or later. See docs/docker.md.

x-config: &config ./docker/lapse.conf:/etc/lapse/lapse.conf:ro
x-secrets: &secrets secrets:/secrets:ro

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-lapse: &lapse
  <<: *confined
  image: ${LAPSE_IMAGE:-lapse}
  # It is built here. A registry's image of that name is another program.
  pull_policy: never
  read_only: true

x-node: &node
  <<: *lapse
  restart: unless-stopped
  depends_on:
    password: {condition: service_completed_successfully}

services:
  # Writes a random password the first time. It also builds the image for the others.
  password:
    <<: *lapse
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${LAPSE_BASE:-debian:12-slim}
    user: root
    network_mode: none
    healthcheck: {disable: true}
    entrypoint:
      - sh
      - -ec
      - |
        cd /secrets
        if [ -s password ]; then exit; fi
        od -An -v -N32 -tx1 /dev/urandom | tr -d ' \n' >draft
        echo >>draft
        sync draft
        mv draft password
    volumes:
      - secrets:/secrets
    tmpfs: [/data]

  primary:
    <<: *node
    command: >-
      --peer-host primary
      --replica-announce-port ${LAPSE_PRIMARY_PORT:-6379}
      --replica-announce-grpc-port ${LAPSE_PRIMARY_GRPC_PORT:-7379}
    ports:
      - 127.0.0.1:${LAPSE_PRIMARY_PORT:-6379}:6379
      - 127.0.0.1:${LAPSE_PRIMARY_GRPC_PORT:-7379}:7379
      - 127.0.0.1:${LAPSE_PRIMARY_HTTP_PORT:-8379}:8379
    volumes:
      - *config
      - *secrets
      - primary:/data

  replica-1:
    <<: *node
    command: >-
      --replicaof primary 6379
      --peer-host replica-1
      --replica-announce-port ${LAPSE_REPLICA_1_PORT:-6380}
      --replica-announce-grpc-port ${LAPSE_REPLICA_1_GRPC_PORT:-7380}
    ports:
      - 127.0.0.1:${LAPSE_REPLICA_1_PORT:-6380}:6379
      - 127.0.0.1:${LAPSE_REPLICA_1_GRPC_PORT:-7380}:7379
      - 127.0.0.1:${LAPSE_REPLICA_1_HTTP_PORT:-8380}:8379
    volumes:
      - *config
      - *secrets
      - replica-1:/data

  replica-2:
    <<: *node
    command: >-
      --replicaof primary 6379
      --peer-host replica-2
      --replica-announce-port ${LAPSE_REPLICA_2_PORT:-6381}
      --replica-announce-grpc-port ${LAPSE_REPLICA_2_GRPC_PORT:-7381}
    ports:
      - 127.0.0.1:${LAPSE_REPLICA_2_PORT:-6381}:6379
      - 127.0.0.1:${LAPSE_REPLICA_2_GRPC_PORT:-7381}:7379
      - 127.0.0.1:${LAPSE_REPLICA_2_HTTP_PORT:-8381}:8379
    volumes:
      - *config
      - *secrets
      - replica-2:/data

  prometheus:
    <<: *confined
    image: ${LAPSE_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    ports:
      - 127.0.0.1:${LAPSE_PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: ${LAPSE_GRAFANA_IMAGE:-grafana/grafana:12.1.1}
    restart: unless-stopped
    depends_on:
      password: {condition: service_completed_successfully}
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/password
      # Looking needs no password, as with the nodes' own metrics.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/replication-lag.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports:
      - 127.0.0.1:${LAPSE_GRAFANA_PORT:-3000}:3000
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - *secrets
      - grafana:/var/lib/grafana

  load:
    <<: *lapse
    profiles: [load]
    depends_on:
      primary: {condition: service_healthy}
      replica-1: {condition: service_healthy}
      replica-2: {condition: service_healthy}
    healthcheck: {disable: true}
    entrypoint: [bash, /load]
    environment:
      DELAY_MS: ${LAPSE_LOAD_DELAY_MS:-800}
    volumes:
      - ./docker/load:/load:ro
      - *secrets
    tmpfs: [/data]

  # The lapse command, as in `run --rm cli status`. It is on the host's network, since that is where
  # the nodes' announced addresses lead.
  cli:
    <<: *lapse
    profiles: [cli]
    network_mode: host
    healthcheck: {disable: true}
    entrypoint: [lapse, --password-file, /secrets/password]
    environment:
      LAPSE_URL: 127.0.0.1:${LAPSE_PRIMARY_GRPC_PORT:-7379}
      LAPSE_HISTORY_FILE: ""
    volumes:
      - *secrets
    tmpfs: [/data]

volumes:
  secrets:
  primary:
  replica-1:
  replica-2:
  prometheus:
  grafana:
