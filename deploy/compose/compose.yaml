# The whole service on one machine. docs/operations.md says how to fill .env and start it.
name: understudy

services:
  # It depends on nothing: it starts and answers with Redis down, and retries its jobs.
  understudy:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: >-
      run --host=0.0.0.0 --port=50051 --http-port=8080 --metrics-port=9464 --model-metrics-port=9465
    environment:
      UNDERSTUDY_CONFIG: /config/understudy.toml
      UNDERSTUDY_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
      UNDERSTUDY_USER_KEY: ${USER_KEY:?}
      UNDERSTUDY_TOKEN: ${TOKEN:?}
      TMPDIR: /scratch # Large exports spill here, so it is a disk.
    volumes:
      ["./config:/config:ro", "${EXPORTS:?}:/exports:ro", "state:/state", "models:/models", "/scratch"]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
    restart: unless-stopped
    stop_grace_period: 30s
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: {driver: local} # It rotates; every request is a line.

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    user: redis # The image gives up root by itself only if the command is redis-server.
    command: # The password goes through standard input, since anyone on the host can read arguments.
      - sh
      - -c
      - |
        exec redis-server - <<END
        bind 0.0.0.0
        port 6379
        dir /data
        appendonly yes
        maxmemory 1gb
        requirepass "$$REDISCLI_AUTH"
        END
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
      --web.user-assets=/docs --web.external-url=${PROMETHEUS_URL:-http://127.0.0.1:9090}
      --web.route-prefix=/
    volumes: ["../prometheus:/etc/prometheus:ro", "../../docs:/docs:ro", "prometheus:/prometheus"]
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
