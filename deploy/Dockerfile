# Firn's image: the static binary and root certificates, run by a user without
# privileges. From the repository's root:
#
#   docker build -f deploy/Dockerfile -t firn .

ARG GO_IMAGE=golang:1.26-bookworm

FROM ${GO_IMAGE} AS build
WORKDIR /empty
WORKDIR /src
ENV CGO_ENABLED=0
COPY go.mod go.sum ./
RUN ["go", "mod", "download"]
COPY . .
RUN ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", "/out/firn", "./cmd/firn"]

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/firn /usr/local/bin/
# These are owned by the user, who can then read the one whatever the umask of
# the checkout was, and write to a new volume, which takes the other's owner.
COPY --chown=65532:65532 deploy/image.properties /etc/firn/server.properties
COPY --from=build --chown=65532:65532 /empty /var/lib/firn
USER 65532:65532
WORKDIR /var/lib/firn
VOLUME /var/lib/firn
EXPOSE 9092 9680
HEALTHCHECK --interval=3s --timeout=5s --start-period=5m CMD ["firn", "health"]
ENTRYPOINT ["firn"]
CMD ["serve", "/etc/firn/server.properties"]
