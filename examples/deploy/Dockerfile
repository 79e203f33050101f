# An image with the stagewise program, for servers and workers alike. From the top of the checkout:
#   docker build -f examples/deploy/Dockerfile -t stagewise:local .

FROM debian:12-slim AS build
WORKDIR /source
# The packages come first, so that a change to the code does not install them again.
COPY scripts/build-packages scripts/install-packages scripts/libraries.txt scripts/
RUN scripts/build-packages dpkg-dev file
COPY . .
RUN cmake --preset default -DSTAGEWISE_TESTS=OFF -DSTAGEWISE_EXAMPLES=OFF -DSTAGEWISE_CUDA=OFF \
    && cmake --build build \
    && cpack --config build/CPackConfig.cmake -B /package

FROM debian:12-slim
# The package names the libraries that it needs, and their versions.
# hadolint ignore=DL3008
RUN --mount=type=bind,from=build,source=/package,target=/package \
    apt-get update \
    && apt-get install --yes --no-install-recommends /package/stagewise_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home stagewise
USER 10001
# A worker; then a server's HTTP and gRPC.
EXPOSE 7000 8000 8001
ENTRYPOINT ["stagewise"]
CMD ["--help"]
