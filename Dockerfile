# The fermata command. For a program of your own on package cli, copy this file to
# its module and build with --build-arg PACKAGE=. (and run it with "serve").

FROM --platform=$BUILDPLATFORM golang:1.26 AS modules
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
ARG PACKAGE=./cmd/fermata
ARG TARGETOS
ARG TARGETARCH
ENV PACKAGE=$PACKAGE CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH

# Other modules' packages, a provider's SDK above all, are most of the build. They get
# a layer of their own, which is kept until go.mod or this list of them changes.
FROM modules AS imports
COPY . .
RUN go list -deps -f '{{if and .Module (not .Module.Main)}}{{.ImportPath}}{{end}}' "$PACKAGE" >/imports

FROM modules AS build
COPY --from=imports /imports /imports
RUN xargs -r go build -trimpath </imports
COPY . .
RUN go build -trimpath -ldflags='-s -w' -o /fermata "$PACKAGE"

FROM alpine:3
RUN apk add --no-cache ca-certificates tzdata && adduser -D -u 10001 -h /data fermata
COPY --from=build /fermata /usr/local/bin/fermata
USER 10001
WORKDIR /data
# This is beyond loopback, so it starts only with FERMATA_API_KEY set.
ENV FERMATA_ADDR=:2024
EXPOSE 2024
HEALTHCHECK --interval=5s --start-period=30s CMD ["wget", "-qO", "/dev/null", "http://127.0.0.1:2024/ready"]
ENTRYPOINT ["fermata"]
CMD ["demo"]
