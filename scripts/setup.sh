# shellcheck shell=bash
# Sourced by every command: finds the tools, and installs those that are missing. Whatever an installer
# prints goes to standard error, so that a command's own output can be piped.

repository=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
tools=$repository/.tools
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin

say() { echo "dev: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# Usage: is_at_least MINIMUM PROGRAM. Compares with the first number in `PROGRAM --version`.
is_at_least() {
  local report
  report=$("$2" --version 2>/dev/null) || return
  [[ $report =~ [0-9]+(\.[0-9]+)* ]] || return
  printf '%s\n' "$1" "${BASH_REMATCH[0]}" | sort --version-sort --check=quiet
}

# Usage: eventually WHAT COMMAND... Runs it, silently, until it succeeds.
eventually() {
  local deadline=$((SECONDS + 180))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || fail "gave up waiting until $1"
    sleep 1
  done
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    have sudo || fail "this needs root, and there is no sudo: $*"
    sudo "$@"
  fi
}

apt_update() {
  have apt-get || fail "install $* yourself: this script can install only with Debian's apt"
  [[ -n ${apt_is_updated:-} ]] || as_root apt-get -qq update >&2
  apt_is_updated=yes
}

apt_install() {
  say "installing $*"
  apt_update "$@"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >&2
}

# Prints nothing until `apt-get update` has run once.
debian_mirror() {
  # shellcheck disable=SC2016 # $(REPO_URI) is apt's own placeholder.
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | sed -n 1p
}

# Usage: open_debian_suite SUITE. Fetches that suite's signed index into `suite_directory`, which is removed on
# exit. Needs no root and leaves the system's apt state alone, but `apt-get update` must have run once.
open_debian_suite() {
  local mirror
  mirror=$(debian_mirror)
  [[ -n $mirror ]] || fail "apt knows no Debian mirror to fetch packages of $1 from"
  suite_directory=$(mktemp -d)
  trap 'rm -rf "$suite_directory"' EXIT
  mkdir -p "$suite_directory"/{lists/partial,cache/archives/partial}
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$suite_directory/sources.list"
  run_suite_apt apt-get -qq update
}

# Usage: run_suite_apt PROGRAM ARGUMENT... Runs apt-get or apt-cache on the suite that is open.
run_suite_apt() {
  "$1" -o Dir::Etc::sourcelist="$suite_directory/sources.list" -o Dir::Etc::sourceparts=- \
    -o Dir::State::lists="$suite_directory/lists" -o Dir::State::status=/dev/null \
    -o Dir::Cache="$suite_directory/cache" -o APT::Sandbox::User="$(id -un)" "${@:2}"
}

# Usage: unpack_suite_packages DIRECTORY PACKAGE...
unpack_suite_packages() {
  local package
  (cd "$suite_directory" && run_suite_apt apt-get -qq download "${@:2}")
  mkdir -p "$1"
  for package in "$suite_directory"/*.deb; do dpkg-deb -x "$package" "$1"; done
}

need_rust() {
  local version
  version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$repository/Cargo.toml")
  { have cc && have make; } || apt_install build-essential
  if ! have cargo; then
    { have curl && [[ -e /etc/ssl/certs/ca-certificates.crt ]]; } || apt_install curl ca-certificates
    say "installing Rust $version with rustup"
    curl --proto '=https' --tlsv1.2 -fsS https://sh.rustup.rs |
      sh -s -- -y --no-modify-path --profile minimal -c clippy -c rustfmt --default-toolchain "$version" >&2
  fi
  is_at_least "$version" cargo ||
    fail "Rust $version or later is needed, but $(command -v cargo) is older or does not run." \
      "Update it (rustup default $version), or remove it and this script will install one."
}

need_postgres() {
  [[ -z ${SLOTKEEP_POSTGRES_BIN:-} ]] || return 0
  local server
  for server in postgres /usr/lib/postgresql/*/bin/postgres; do
    if is_at_least 15 "$server"; then return; fi
  done
  # Debian's package creates and starts a cluster of its own, unless it is told not to.
  local no_cluster=/etc/postgresql-common/createcluster.d/slotkeep-dev.conf
  apt_install postgresql-common
  as_root mkdir -p "$(dirname "$no_cluster")"
  echo 'create_main_cluster = false' | as_root tee "$no_cluster" >/dev/null
  apt_install postgresql
  as_root rm "$no_cluster"
}

need_nats() {
  [[ -z ${SLOTKEEP_NATS_SERVER:-} ]] || return 0
  if is_at_least 2.9 nats-server; then return; fi
  export SLOTKEEP_NATS_SERVER=$tools/nats-server
  if is_at_least 2.9 "$SLOTKEEP_NATS_SERVER"; then return; fi
  say "unpacking nats-server from Debian sid into $tools"
  apt_update nats-server
  "$repository/scripts/fetch-nats-server" sid "$tools" >&2
}

# From 1.24 on, PgBouncer supports prepared statements by default.
need_pgbouncer() {
  [[ -z ${SLOTKEEP_PGBOUNCER:-} ]] || return 0
  export SLOTKEEP_PGBOUNCER=$tools/pgbouncer/pgbouncer
  if is_at_least 1.24 "$SLOTKEEP_PGBOUNCER"; then return; fi
  say "unpacking PgBouncer from Debian trixie into $tools"
  apt_update pgbouncer
  "$repository/scripts/fetch-pgbouncer" trixie "$tools/pgbouncer" >&2
}

need_servers() {
  need_postgres
  need_nats
}

# Slotkeep starts no server when it is told where they are.
need_servers_unless_named() {
  [[ -n ${DATABASE_URL:-}${NATS_URL:-} ]] || need_servers
}

# Installs requirements.txt into an environment of its own, and names its Python in SLOTKEEP_PYTHON.
need_python() {
  local venv=$tools/venv requirements=$repository/scripts/requirements.txt
  export SLOTKEEP_PYTHON=$venv/bin/python
  if [[ -x $SLOTKEEP_PYTHON ]] && cmp --quiet "$requirements" "$venv/requirements.txt"; then return; fi
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
  say "installing Python packages into $venv"
  python3 -m venv --clear "$venv"
  "$SLOTKEEP_PYTHON" -m pip install --quiet --requirement "$requirements" >&2
  cp "$requirements" "$venv/"
}

# Usage: need_conda NAME PACKAGE... Installs from conda-forge into a folder of that name, and puts it first on PATH.
need_conda() {
  local prefix=$tools/$1
  if [[ ! -d $prefix/bin ]]; then
    have micromamba || fail "install micromamba, which fetches ${*:2} from conda-forge"
    say "installing ${*:2} from conda-forge into $prefix"
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "${@:2}" >&2
  fi
  PATH=$prefix/bin:$PATH
}

# Usage: build_release CARGO-PROFILE PROGRAM... Builds them, and sets `release` to their folder.
build_release() {
  local profile=$1 programs=("${@:2}")
  need_rust
  (cd "$repository" && cargo build --workspace --profile "$profile" --locked "${programs[@]/#/--bin=}")
  # shellcheck disable=SC2034 # Read by the scripts that source this one.
  release=$(cd "$repository" && realpath "${CARGO_TARGET_DIR:-target}/${profile/#dev/debug}")
}
