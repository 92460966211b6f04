#!/usr/bin/env bash
# Runs a command that uses `docker compose`: on Docker if there is an engine, and otherwise on Podman.
#
# Podman needs root, and gets stand-ins for the base images, so it needs no registry. It builds on the machine's
# network, and runs the containers in a network namespace of their own. PODMAN_FOLDER keeps its images for a next run.
set -euo pipefail
cd "$(dirname "$0")/../.."
# Never the project `milscope`, whose volumes may hold a lab's data.
export COMPOSE_PROJECT_NAME=milscope-test COMPOSE_FILE=docker-compose.yml COMPOSE_ENV_FILES=/dev/null
unset MILSCOPE_DATA_VOLUME MILSCOPE_BIND

build() {
  local folders=() options=(--layers --network host --pull-never --format docker)
  if ! podman image exists localhost/debian; then
    mmdebstrap --quiet --variant=apt --include=ca-certificates bookworm "$work/debian.tar" </dev/null
    podman import --quiet "$work/debian.tar" localhost/debian
    rm "$work/debian.tar"
  fi
  for package in nodejs=22 python=3.11; do
    [ -d "$work/context/${package%=*}" ] || micromamba create --yes --quiet --always-copy --channel conda-forge \
      --prefix "$work/context/${package%=*}" --relocate-prefix /usr/local "$package"
  done
  cp /etc/ssl/certs/ca-certificates.crt tests/deployment/stand-ins/* "$work/context"
  for image in $(sed -nE 's/^(FROM| *image:) ([^ ]+).*/\2/p' Dockerfile docker-compose.yml | sort -u); do
    podman build "${options[@]}" --quiet --target "${image%:*}" --tag "docker.io/library/$image" "$work/context"
  done
  for folder in ${PIP_FIND_LINKS:-}; do folders+=(--volume "$folder:$folder:ro"); done
  podman build "${options[@]}" "${folders[@]}" --build-arg "TORCH=${MILSCOPE_TORCH:-}" \
    --tag docker.io/library/milscope-test-gateway --tag docker.io/library/milscope-test-worker .
}

run() {
  ip link set lo up
  export DOCKER_HOST=unix://$work/podman.sock COMPOSE_FILE=$COMPOSE_FILE:$work/compose.yml PATH=$work/bin:$PATH
  podman system service --time 0 "$DOCKER_HOST" &
  # Podman leaves the timing of health checks to systemd.
  while sleep 3; do
    for container in $(podman ps --quiet --filter health=starting); do
      podman healthcheck run "$container" >/dev/null 2>&1 || true
    done
  done &
  trap 'kill $(jobs -p); podman rm --all --force --time 0 >/dev/null' EXIT
  until [ -S "$work/podman.sock" ]; do sleep 0.2; done
  "$@"
}

if [ -n "${INSIDE_NAMESPACE:-}" ]; then
  work=$PODMAN_FOLDER
  run "$@"
  exit
elif docker info >/dev/null 2>&1; then
  docker compose build
  exec "$@"
fi

for program in podman buildah runc catatonit mmdebstrap ip iptables micromamba docker-compose; do
  command -v $program >/dev/null || { echo "$program is missing: see docs/contributing.md." >&2; exit 1; }
done
work=${PODMAN_FOLDER:-$(mktemp -d)}
mkdir -p "$work"/{bin,context,networks}
export CONTAINERS_CONF=$work/containers.conf CONTAINERS_STORAGE_CONF=$work/storage.conf
[ -n "${PODMAN_FOLDER:-}" ] || trap 'rm -rf "$work"' EXIT
cat > "$CONTAINERS_CONF" <<END
containers = { default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"] }
network = { network_backend = "netavark", network_config_dir = "$work/networks" }
engine = { runtime = "runc", cgroup_manager = "cgroupfs", events_logger = "file", tmp_dir = "$work/tmp" }
END
cat > "$CONTAINERS_STORAGE_CONF" <<END
[storage]
driver = "overlay"
graphroot = "$work/images"
runroot = "$work/run"
options = { overlay = { skip_mount_home = "true" } }
END
# Podman lacks Docker's `local` log driver.
cat > "$work/compose.yml" <<END
services:
  gateway: &logged { logging: { driver: json-file } }
  worker: *logged
  postgres: *logged
  redis: *logged
END
cat > "$work/bin/docker" <<'END'
#!/bin/sh
if [ "$1" = compose ]; then shift; exec docker-compose "$@"; fi
exec podman "$@"
END
chmod +x "$work/bin/docker"
build
INSIDE_NAMESPACE=1 PODMAN_FOLDER=$work unshare --net "$0" "$@"
