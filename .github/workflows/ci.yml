name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
      - run: .ci/run

  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the version comes from the tags
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
      - run: scripts/check-install
      - run: scripts/build
      - uses: actions/upload-artifact@v4
        with:
          name: fermata
          path: dist/

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      FERMATA_API_KEY: only-for-this-job
      POSTGRES_PASSWORD: only-for-this-job
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker compose up --build --wait
      - name: Pause on one replica, and resume on the other
        run: |
          docker compose exec -T one fermata run deploygate -t first "ship v9" --server localhost:2024 || [ $? = 3 ]
          docker compose exec -T two fermata resume first approve --server localhost:2024
      - if: failure()
        run: docker compose logs
