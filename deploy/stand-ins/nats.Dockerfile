FROM slotkeep-stand-in:debian
RUN apt-get -qq update && apt-get -qq install --no-install-recommends wget
COPY nats-server /usr/local/bin/
