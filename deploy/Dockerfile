# From the top of the checkout: docker build --file deploy/Dockerfile --tag lapse .
ARG BASE=debian:12-slim

FROM ${BASE} AS toolchain
WORKDIR /src
COPY deploy/install-packages deploy/
COPY deploy/packages/build.txt deploy/packages/
RUN deploy/install-packages build

FROM toolchain AS build
COPY . .
# The programs themselves say which packages they need. dpkg-shlibdeps insists on a control file.
RUN cmake --preset release -DLAPSE_BUILD_TESTS=OFF --log-level WARNING \
    && cmake --build build/release --parallel "$(nproc)" --target lapsed lapse \
    && cmake --install build/release --strip --prefix /out --component server \
    && cmake --install build/release --strip --prefix /out --component cli \
    && mkdir debian && touch debian/control \
    && dpkg-shlibdeps -T/depends /out/bin/*

FROM ${BASE}
COPY --from=build /depends /tmp/
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get satisfy -qq --no-install-recommends \
        "$(sed -n 's/^shlibs:Depends=//p' /tmp/depends)" \
    && rm -rf /tmp/depends /var/lib/apt/lists/* \
    && groupadd --gid 10001 lapse \
    && useradd --uid 10001 --gid lapse --home-dir /data --shell /usr/sbin/nologin lapse \
    && install -d -o lapse -g lapse -m 0750 /data \
    && mkdir /etc/lapse && echo 'bind *' >/etc/lapse/lapse.conf
COPY --chown=0:0 deploy/docker/healthcheck /usr/local/bin/lapse-healthcheck
COPY --from=build /out /usr/local

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 6379 7379 8379
HEALTHCHECK --interval=3s --timeout=5s --start-period=5m CMD ["lapse-healthcheck"]
ENTRYPOINT ["lapsed", "/etc/lapse/lapse.conf"]
