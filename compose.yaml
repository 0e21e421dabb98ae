# Needs a file .env with POSTGRES_PASSWORD. Capture's own settings go there too. See docs/running.md.

x-capture: &capture
  build: .
  env_file: .env
  environment:
    DATABASE_URL: postgres://capture@db/capture
    # Not in the URL, where it would have to be percent-encoded.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Choose a password for the database and put it in .env}
  volumes:
    # The keys that `setup` generates. Without them, the database's secrets cannot be read.
    - keys:/var/lib/capture
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-setup: &after-setup
  restart: unless-stopped
  depends_on:
    setup:
      condition: service_completed_successfully

services:
  setup:
    <<: *capture
    command: [setup]
    healthcheck:
      disable: true
    depends_on:
      db:
        condition: service_healthy

  web:
    <<: [*capture, *after-setup]
    command: [web]
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 30s

  worker:
    <<: [*capture, *after-setup]
    command: [worker]
    healthcheck:
      test: [CMD, curl, --fail-with-body, --silent, --noproxy, "*", "http://127.0.0.1:8001/healthz"]
    # Half a minute more than the longest attempt, CAPTURE_MAX_TIMEOUT_SECONDS.
    stop_grace_period: 90s

  db:
    image: postgres:15-bookworm
    user: postgres
    restart: unless-stopped
    # Docker's own 64 MB and ten seconds are too little for parallel queries and for the last checkpoint.
    shm_size: 256mb
    stop_grace_period: 90s
    environment:
      POSTGRES_USER: capture
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first creates the database answers on the socket and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=capture]
      interval: 5s
      start_period: 60s

volumes:
  database:
  keys:
