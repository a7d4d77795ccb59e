# Debian's etcd, which is the one that Lapse is tested with.
ARG BASE=debian:12-slim
FROM ${BASE}
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends etcd-server \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o etcd -m 0700 /data
USER etcd
VOLUME /data
ENTRYPOINT ["etcd", "--data-dir=/data"]
