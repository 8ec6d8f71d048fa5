FROM docker.io/library/rust:1.100-trixie AS build
WORKDIR /build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --release --locked --package tfchurn \
    && cp target/release/tfchurn /tfchurn \
    && mkdir /data

# The C library, root certificates and time zones, and no shell. Its Debian release must match the one above.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /tfchurn /usr/local/bin/tfchurn
COPY --from=build --chown=65532:65532 /data /var/lib/tfchurn
COPY LICENSE /usr/share/doc/tfchurn/LICENSE
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
# The default database and its key go here.
WORKDIR /var/lib/tfchurn
ENV TFCHURN_LISTEN=0.0.0.0:9464
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/tfchurn"]
CMD ["--help"]
