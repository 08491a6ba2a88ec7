# Settings and keys go in .env: see docs/deployment.md.
services:
  ctxdash:
    build: .
    env_file: .env
    environment:
      DATABASE_URL: postgres://ctxdash:${POSTGRES_PASSWORD:?Set it in .env}@postgres/ctxdash
      CELERY_BROKER_URL: redis://redis/0
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    stop_grace_period: 30s # Streams get 20 seconds to end.
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: ctxdash
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U ctxdash
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: ["redis-server", "--save", ""] # Jobs live in the database.
    restart: unless-stopped

volumes:
  data:
  postgres:
