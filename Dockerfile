# The operator, and the pods of its benchmarks. See docs/kubernetes.md.
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package feedbench --package feedbench-operator

FROM debian:bookworm-slim
# Open MPI and OpenSSH serve `clients`. Each Job brings its own host key.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates openmpi-bin openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/feedbench --create-home --shell /bin/sh --password '*' feedbench
COPY --from=build /source/target/release/feedbench /source/target/release/feedbench-operator /usr/local/bin/
USER 10001
WORKDIR /var/lib/feedbench
CMD ["feedbench", "--help"]
