# The whole service on one machine. docs/operations.md says how to fill .env and start it.
name: understudy

x-environment: &environment
  UNDERSTUDY_CONFIG: /config/understudy.toml
  UNDERSTUDY_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
  UNDERSTUDY_USER_KEY: ${USER_KEY:?}

x-understudy: &understudy
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # It rotates; every request is a line.

x-job: &job
  <<: *understudy
  entrypoint: [sh, -c]
  environment:
    <<: *environment
    TMPDIR: /scratch # Large exports spill here, so it is a disk.
  volumes: ["./config:/config:ro", "${EXPORTS:?}:/exports:ro", "models:/models", "/scratch"]
  depends_on:
    redis: {condition: service_healthy}

services:
  # It depends on nothing: it starts and answers with Redis and the model down.
  gateway:
    <<: *understudy
    command: >-
      serve --host=0.0.0.0 --port=50051 --http-port=8080 --metrics-port=9464 --workers=2
      --model-url=grpc://model:50052 --state-dir=/state/gateway
    environment:
      <<: *environment
      UNDERSTUDY_TOKEN: ${TOKEN:?}
      UNDERSTUDY_MODEL_TOKEN: ${MODEL_TOKEN:?}
      UNDERSTUDY_METRICS_URL: http://127.0.0.1:9464/metrics # For `status`, run in here.
    volumes: ["./config:/config:ro", "state:/state"]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]

  model:
    <<: *understudy
    command: model serve /models --host=0.0.0.0 --port=50052 --metrics-port=9465
    environment:
      <<: *environment
      UNDERSTUDY_TOKEN: ${MODEL_TOKEN:?} ${OTHER_MODEL_TOKEN:-}
    volumes: ["./config:/config:ro", "models:/models:ro"]

  # Daily, and hourly after a failure. Restart one to run it now.
  refresh:
    <<: *job
    command: ["while :; do understudy bestsellers refresh /exports/orders && sleep 1d || sleep 1h; done"]

  train:
    <<: *job
    command: ["while :; do understudy model train /exports/orders --out=/models && sleep 1d || sleep 1h; done"]

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    command: >-
      redis-server --bind 0.0.0.0 --port 6379 --dir /data --appendonly yes --maxmemory 1gb
      --requirepass ${REDIS_PASSWORD:?}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: [CMD, sh, -c, "redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG"]
      interval: 5s
      start_period: 1m
    volumes: ["redis:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: >-
      --web.listen-address=0.0.0.0:9090 --config.file=/etc/prometheus/prometheus.yml
      --storage.tsdb.path=/prometheus --storage.tsdb.retention.time=35d
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/understudy.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes: {state: , models: , redis: , prometheus: }
