# From the root of the project: docker build -f packaging/Dockerfile -t weir:0.1.0 .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && packaging/image-root target/release/weir /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
USER 65532:65532
WORKDIR /stack
EXPOSE 5160
ENTRYPOINT ["weir"]
CMD ["serve", "/stack", "--listen", "0.0.0.0:5160"]
