# From the top of the checkout: docker build -f conf/Dockerfile -t moongate .

FROM debian:12-slim AS build
WORKDIR /src
# A layer of its own, so that a change to the sources installs nothing again.
COPY dev .
RUN ./dev setup
COPY . .
RUN ./dev package

FROM debian:12-slim
# The user comes first to fix its number, by which Kubernetes tells that it is not root.
RUN --mount=type=bind,from=build,source=/src/build/package,target=/package \
    groupadd --gid 900 moongate \
    && useradd --system --uid 900 --gid 900 --home-dir /var/lib/moongate \
        --shell /usr/sbin/nologin moongate \
    && install -d -o moongate -g moongate -m 0700 /var/lib/moongate \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /package/moongate_*.deb \
    && rm -rf /var/lib/apt/lists/*

# The container's own addresses; `docker run --publish` says who reaches them.
ENV MOONGATE_LISTEN=0.0.0.0:9000 MOONGATE_ADMIN_LISTEN=0.0.0.0:8080
USER 900:900
VOLUME /var/lib/moongate
EXPOSE 9000 8080
ENTRYPOINT ["moongate"]
CMD ["run"]
