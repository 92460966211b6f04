# docker compose up --detach, then: docker compose exec gateway milscope token
# docs/deployment.md explains the variables, which may go in a file named .env.
name: milscope

x-server: &server
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates

x-milscope: &milscope
  <<: *server
  build:
    context: .
    args:
      TORCH: ${MILSCOPE_TORCH:-}
  init: true
  cap_drop: [ALL]
  stop_grace_period: 30s
  environment:
    HF_HOME: /encoders
    HF_TOKEN:
    HF_HUB_OFFLINE:
    MILSCOPE_DATA_DIR: /data
    MILSCOPE_SECRETS_DIR: /secrets
    MILSCOPE_DEFAULT_MODEL:
    MILSCOPE_PUBLIC_URL:
    MILSCOPE_THREADS:
    MILSCOPE_TOKEN:
  volumes:
    - ${MILSCOPE_DATA_VOLUME:-data}:/data
    - encoders:/encoders
    - secrets:/secrets:ro
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  gateway:
    <<: *milscope
    command: [milscope, serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - ${MILSCOPE_BIND:-127.0.0.1}:${MILSCOPE_PORT:-8000}:8000
    healthcheck:
      # By a shell, since Podman splits the arguments of CMD at their spaces.
      test:
        - CMD-SHELL
        - python -c "import httpx; httpx.get('http://127.0.0.1:8000/health', trust_env=False).raise_for_status()"
      interval: 15s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *milscope
    command: [milscope, worker]
    healthcheck:
      test: [CMD, milscope, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 60s

  postgres:
    <<: *server
    image: postgres:17-alpine
    environment:
      POSTGRES_DB: milscope
      POSTGRES_USER: milscope
      POSTGRES_PASSWORD_FILE: /secrets/postgres_password
    volumes:
      - catalog:/var/lib/postgresql/data
      - secrets:/secrets:ro
    depends_on:
      passwords: { condition: service_completed_successfully }
    healthcheck:
      # Over TCP, because the server that sets up a new database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, milscope]
      interval: 5s
      timeout: 5s
      start_period: 60s

  redis:
    <<: *server
    image: redis:7.2-alpine
    # It holds only wake-ups and cached tiles: nothing is saved, and only the tiles are evicted.
    command: [redis-server, /secrets/redis.conf, --save, "", --maxmemory, 1gb, --maxmemory-policy, volatile-lru]
    volumes:
      - secrets:/secrets:ro
    depends_on:
      passwords: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD-SHELL, 'REDISCLI_AUTH="$$(cat /secrets/redis_password)" redis-cli ping | grep -q PONG']
      interval: 5s
      timeout: 5s
      start_period: 30s

  # Draws the two passwords on the first start, and keeps them in a volume.
  passwords:
    image: redis:7.2-alpine # for its shell
    network_mode: none
    working_dir: /secrets
    volumes:
      - secrets:/secrets
    entrypoint: [sh, -euc]
    command:
      - |
        for name in postgres_password redis_password; do
          [ -s $$name ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' > $$name
        done
        echo "requirepass $$(cat redis_password)" > redis.conf
        echo "redis://:$$(cat redis_password)@redis:6379/0" > milscope_redis_url
        echo "postgresql://milscope:$$(cat postgres_password)@postgres:5432/milscope" > milscope_database_url

volumes:
  catalog:
  data:
  encoders:
  secrets:
