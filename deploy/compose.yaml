# A demo on one host, with one member of each server. Its default secrets are public.
#   LOCK_STRATEGY=etcd docker compose -f deploy/compose.yaml up --build --wait
name: shop

x-probe: &probe
  interval: 2s
  timeout: 10s
  retries: 30

x-redis: &redis
  image: redis:7.4-alpine
  command: [redis-server, --save, ""]
  healthcheck:
    <<: *probe
    test: [CMD, redis-cli, ping]

x-shop: &shop
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    LOCK_STRATEGY: ${LOCK_STRATEGY:-pg-row}
    FENCING: ${FENCING:-true}
    ALLOW_OVERSELL: ${ALLOW_OVERSELL:-false}
    BATCH_MAX: ${BATCH_MAX:-512}
    SIMULATED_WORK: ${SIMULATED_WORK:-0s}
    SIMULATED_WORK_PER_ORDER: ${SIMULATED_WORK_PER_ORDER:-0s}
    RESERVATION_TTL: ${RESERVATION_TTL:-15m}
    RESERVATION_MAX: ${RESERVATION_MAX:-}
    API_TOKEN: ${API_TOKEN:-demo-api}
    ADMIN_TOKEN: ${ADMIN_TOKEN:-demo-admin}
    API_TOKEN_PREVIOUS: ${API_TOKEN_PREVIOUS:-}
    ADMIN_TOKEN_PREVIOUS: ${ADMIN_TOKEN_PREVIOUS:-}
    SHUTDOWN_DELAY: ${SHUTDOWN_DELAY:-0s}
    DATABASE_URL: postgres://shop:${POSTGRES_PASSWORD:-demo}@postgres:5432/shop?sslmode=disable
    REDIS_URL: redis://redis:6379
    REDLOCK_URLS: redis://redlock1:6379,redis://redlock2:6379,redis://redlock3:6379,redis://redlock4:6379,redis://redlock5:6379
    ETCD_ENDPOINTS: etcd:2379
    ZOOKEEPER_SERVERS: zookeeper:2181
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    redlock1: {condition: service_healthy}
    redlock2: {condition: service_healthy}
    redlock3: {condition: service_healthy}
    redlock4: {condition: service_healthy}
    redlock5: {condition: service_healthy}
    etcd: {condition: service_healthy}
    zookeeper: {condition: service_healthy}
  healthcheck:
    <<: *probe
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 60s # an accepted request can take 45 s, which leaves 15 s for SHUTDOWN_DELAY

services:
  shop1:
    <<: *shop
    ports: ["127.0.0.1:8080:8080"]
  shop2:
    <<: *shop
    ports: ["127.0.0.1:8081:8080"]

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-demo}
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:15432:5432"] # for shop loadtest --database-url
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, shop] # TCP stays closed until initialization has finished

  redis: *redis
  redlock1: *redis
  redlock2: *redis
  redlock3: *redis
  redlock4: *redis
  redlock5: *redis

  # The shop binary has etcd built in. Its data needs no volume, because shop recovers safely when a lock server
  # restarts empty.
  etcd:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command:
      - etcd
      - --data-dir=/tmp/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --auto-compaction-mode=periodic # every batch adds two revisions, and etcd keeps them all by default
      - --auto-compaction-retention=1m
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:2379/readyz"]

  zookeeper:
    image: zookeeper:3.9
    environment:
      ZOO_TICK_TIME: "500" # a session lasts 2 to 20 ticks, and LOCK_TTL is 5 s
      ZOO_AUTOPURGE_PURGEINTERVAL: "1"
      ZOO_ADMINSERVER_ENABLED: "false"
    healthcheck:
      <<: *probe
      test: [CMD, zkServer.sh, status]

volumes:
  postgres:
