# knn-service on PostgreSQL. Set KNN_API_KEY and POSTGRES_PASSWORD, then:
#   docker compose -f deploy/compose.yaml up --build
name: knn

services:
  knn:
    build: ..
    image: knn-service:0.1.0
    environment:
      KNN_API_KEY: ${KNN_API_KEY:?choose an API key}
      KNN_DATABASE: postgresql://knn@postgres/knn
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a database password}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - scratch:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 4g
    stop_grace_period: 60s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: knn
      POSTGRES_DB: knn
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a database password}
    volumes:
      - models:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that runs during the first set-up listens on a socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=knn]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  models:
  scratch:
