#!/usr/bin/env bash
# Runs each fuzz target in turn, as `go test -fuzz` takes only one. The arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

# On its own line, so that a failed search stops the script.
targets=$(git grep --no-line-number --no-column --no-color -oE '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go')

failed=0
while IFS=: read -r file declaration; do
  target=${declaration#func }
  echo "== $target"
  go test "./$(dirname "$file")" -run '^$' -fuzz "^$target\$" -fuzzminimizetime 10x "$@" </dev/null || failed=1
done <<<"$targets"
exit $failed
