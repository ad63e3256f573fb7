FROM slotkeep-stand-in:debian
RUN groupadd --gid 999 postgres \
 && useradd --system --uid 999 --gid 999 --home-dir /var/lib/postgresql postgres \
 && mkdir /etc/postgresql-common \
 && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
 && apt-get -qq update \
 && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends postgresql-17 \
 && install --directory --owner postgres --group postgres --mode 1777 /var/lib/postgresql
COPY postgres-entrypoint /usr/local/bin/
# The layout of the published images from 18 on, which is the stricter one: /var/lib/postgresql/data is absent.
ENV PATH=/usr/lib/postgresql/17/bin:$PATH PGDATA=/var/lib/postgresql/17/docker
STOPSIGNAL SIGINT
ENTRYPOINT ["postgres-entrypoint"]
