#!/usr/bin/env bash
# Installs the programs that the tests run, where they are missing.
set -euo pipefail
cd "$(dirname "$0")/.."

# program, then its package in Debian, Homebrew and conda-forge ("-" if it has none)
programs=(
  "redis-server redis-server redis redis-server"
  "initdb postgresql postgresql@17 postgresql"
  "pgbouncer pgbouncer pgbouncer -"
  "nginx nginx nginx nginx"
)

# The same places as internal/testserver looks in.
for dir in "$PWD"/.tools/servers/{bin,sbin} /usr/sbin /usr/lib/postgresql/*/bin {/opt/homebrew,/usr/local}/opt/postgresql*/bin; do
  PATH="$PATH:$dir"
done

debian=() homebrew=() conda=() not_in_conda=()
for entry in "${programs[@]}"; do
  read -r program in_debian in_homebrew in_conda <<<"$entry"
  if ! command -v "$program" >/dev/null; then
    debian+=("$in_debian") homebrew+=("$in_homebrew")
    if [ "$in_conda" = - ]; then not_in_conda+=("$program"); else conda+=("$in_conda"); fi
  fi
done
[ ${#debian[@]} -gt 0 ] || exit 0

as_root=(env)
[ "$(id -u)" = 0 ] || as_root=(sudo -n env)
conda_tool=$(command -v micromamba || command -v mamba || command -v conda || true)

if command -v apt-get >/dev/null && "${as_root[@]}" true 2>/dev/null; then
  echo "Installing test servers with apt-get: ${debian[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${debian[@]}"
elif command -v brew >/dev/null; then
  echo "Installing test servers with Homebrew: ${homebrew[*]}"
  brew install "${homebrew[@]}"
elif [ -n "$conda_tool" ]; then
  if [ ${#not_in_conda[@]} -gt 0 ]; then
    echo "Not available from conda-forge: ${not_in_conda[*]}. The tests that need it fail until you install it." >&2
  fi
  [ ${#conda[@]} -gt 0 ] || exit 0
  echo "Installing test servers from conda-forge into .tools/servers: ${conda[*]}"
  verb=create
  [ ! -d .tools/servers/conda-meta ] || verb=install
  "$conda_tool" "$verb" -y -q -p "$PWD/.tools/servers" --override-channels -c conda-forge "${conda[@]}"
else
  echo "The tests need: ${debian[*]}. Install them, or give this script apt-get with sudo, Homebrew or micromamba." >&2
  exit 1
fi
