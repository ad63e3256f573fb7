FROM slotkeep-stand-in:debian
RUN apt-get -qq update \
 && apt-get -qq install --no-install-recommends prometheus wget \
 && install --directory --owner nobody /prometheus
USER nobody
ENTRYPOINT ["prometheus"]
CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]
