# docker compose up --build --wait, then open http://127.0.0.1:8000. See docs/deployment.md.
name: hdanet

x-container: &container
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # It rotates, which the default driver does not.

x-hdanet: &hdanet
  <<: *container
  init: true
  read_only: true
  tmpfs: [/tmp]
  env_file:
    - { path: .env, required: false }
  networks: [default, queue]
  depends_on:
    redis: { condition: service_healthy }

services:
  redis:
    <<: *container
    image: redis:7.4.7-alpine
    user: redis
    read_only: true
    command: [redis-server, --appendonly, "yes", --save, "", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    networks: [queue]
    healthcheck:
      # redis-cli succeeds on an error reply too, such as LOADING.
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      start_period: 60s

  gateway:
    <<: *hdanet
    build: { context: ., dockerfile: docker/Dockerfile, target: gateway }
    ports: ["127.0.0.1:${GATEWAY_PORT:-8000}:8000"]
    environment:
      HDANET_REDIS_URL: &redis ${HDANET_REDIS_URL:-redis://redis:6379/0}
      HDANET_DATA_DIR: /data # The volume, whatever .env says.
      HDANET_API_KEYS: ${HDANET_API_KEYS:-}
      # Safe only because the port is published on loopback. Keys, once set, are required regardless.
      HDANET_ALLOW_ANONYMOUS: ${HDANET_ALLOW_ANONYMOUS:-true}
    volumes: ["data:/data"]
    stop_grace_period: 15s

  worker:
    <<: *hdanet
    build:
      context: .
      dockerfile: docker/Dockerfile
      target: worker
      args:
        TORCH_BACKEND: ${TORCH_BACKEND:-}
        WORKER_EXTRA: ${WORKER_EXTRA:-}
    environment:
      HDANET_REDIS_URL: *redis
      HDANET_DATA_DIR: /data
      HDANET_DRAIN_SECONDS: ${HDANET_DRAIN_SECONDS:-25}
      # A worker has no use for those in .env.
      HDANET_API_KEYS: ""
      HDANET_WEBHOOK_SECRET: ""
    volumes: ["data:/data", "cache:/cache"]
    # The drain, and ten seconds more to put back what has not ended.
    stop_grace_period: ${HDANET_DRAIN_SECONDS:-25}s10s

  prometheus:
    <<: *container
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./docker/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./docker/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    environment:
      METRICS_KEY: ${METRICS_KEY:-} # Unread: Compose makes the container anew when this changes, but not for a config.
    configs:
      - { source: metrics-key, target: /etc/prometheus/key }
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 60s

  grafana:
    <<: *container
    profiles: [monitoring]
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    environment:
      # There is no account, so there is no password: whoever reaches the port may look, and nobody may change.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hdanet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    volumes:
      - ./docker/grafana/datasource.yml:/etc/grafana/provisioning/datasources/hdanet.yml:ro
      - ./docker/grafana/provider.yml:/etc/grafana/provisioning/dashboards/hdanet.yml:ro
      - ./docker/grafana/hdanet.json:/etc/grafana/dashboards/hdanet.json:ro
    depends_on: [prometheus]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s

configs:
  metrics-key:
    # The gateway needs it under HDANET_PRIVATE_METRICS, and to show usage by key.
    content: ${METRICS_KEY:-unset}

networks:
  queue:
    internal: true

volumes:
  cache:
  data:
  prometheus:
  redis:
