# The two images must be of one Debian release, or the runtime's the newer: the programs link to its glibc.
ARG RUST_IMAGE=rust:1.100-slim-trixie
ARG RUNTIME_IMAGE=debian:trixie-slim

FROM ${RUNTIME_IMAGE} AS base
# curl is for health checks, and PostgreSQL's clients for `slotkeep backup`, `restore` and `sql`.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl postgresql-client \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 slotkeep \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/slotkeep slotkeep \
 && install --directory --owner slotkeep --group slotkeep /var/lib/slotkeep
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/slotkeep
ENV SLOTKEEP_PRIVATE_SERVERS=false \
    SLOTKEEP_LISTEN=0.0.0.0:7878
EXPOSE 7878
ENTRYPOINT ["slotkeep"]
CMD ["run"]

FROM ${RUST_IMAGE} AS build
ARG CARGO_PROFILE=release
WORKDIR /src
COPY . .
RUN cargo build --locked --profile "$CARGO_PROFILE" --bin slotkeep --bin slotkeep-simchain \
 && install -D --strip --target-directory /programs target/*/slotkeep target/*/slotkeep-simchain \
 && rm -rf target

FROM base
COPY --from=build /programs/ /usr/local/bin/
COPY LICENSE /usr/share/doc/slotkeep/
