FROM slotkeep-stand-in:debian
RUN apt-get -qq update && apt-get -qq install --no-install-recommends gcc libc6-dev
# This machine's toolchain, and the crates that it has downloaded.
COPY toolchain /usr/local/
COPY cargo /usr/local/cargo/
ENV CARGO_HOME=/usr/local/cargo CARGO_NET_OFFLINE=true
