# stacklens and the compilers of a systems course, without Rust. It needs an x86-64 host: emulation has no ptrace.
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends jq
COPY . /source
RUN /source/.ci/package

FROM debian:bookworm-slim
COPY --from=build /source/target/dist/*.deb /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/*.deb g++ gdb git make nasm \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
    && useradd --create-home --shell /bin/bash student
USER student
