# The demo on two replicas that share PostgreSQL. A run that one pauses, the other resumes.
#
#   export FERMATA_API_KEY=$(openssl rand -hex 16) POSTGRES_PASSWORD=$(openssl rand -hex 16)
#   docker compose up --build
#
# The inspectors are at http://localhost:2024/ui/ and http://localhost:2025/ui/.
name: fermata

x-replica: &replica
  build: .
  command:
    - demo
    - --store=postgres://fermata@postgres/fermata?sslmode=disable
    - --create
    - --workspace=/data/workspace
  environment:
    FERMATA_API_KEY: ${FERMATA_API_KEY:?set it to a secret}
    FERMATA_METRICS: ":9090"
    FERMATA_LOG_FORMAT: json
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a secret}
  volumes:
    - workspace:/data
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s # runs get 20 seconds to finish

services:
  one:
    <<: *replica
    ports: ["127.0.0.1:2024:2024"]

  two:
    <<: *replica
    ports: ["127.0.0.1:2025:2024"]
    depends_on: # so that they do not both fill the new volume
      one:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: fermata
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a secret}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server that sets up a new database does not listen on.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, fermata]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
  workspace:
