#!/usr/bin/env bash
# Usage: examples/track_regression.sh [--small]
# Plants faults in a scratch repository, and shows that ci/regression catches each of them.
# With --small the data is tiny and no timing is judged, so the outcome does not depend on the machine's load.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
    --small) options=(--small --bench "direct\.Gram\.track.*'numpy'.*'float64'") ;;
    "") options=(--bench "direct\.Gram\..*'numpy', '250000x64', 'float64'") ;;
    *) echo "Usage: $0 [--small]" >&2 && exit 2 ;;
esac

if ! python -c "import asv" 2>/dev/null; then
    echo "This needs ASV. Install it with: pip install asv" >&2 && exit 2
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R lsq_scale ci .gitignore "$scratch"
tar -c --exclude .asv benchmarks | tar -x -C "$scratch"
cd "$scratch"
git init --quiet

commit() {
    git add --all
    git -c user.name=example -c user.email=example@example.invalid -c commit.gpgsign=false \
        commit --quiet --allow-empty --no-verify --message "$1"
    printf '\n== %s\n' "$1"
}

# Commits an ols that runs the given line of Python first.
plant() {
    git checkout --quiet "$base" -- lsq_scale
    cat >>lsq_scale/__init__.py <<EOF
import time
def ols(X, y, _ols=ols, **options):
    $2
    return _ols(X, y, **options)
EOF
    commit "$1"
}

# Compares the last commit with the first, and checks the exit status and the report.
expect() {
    local status=0
    ci/regression "$base" "${options[@]}" | tee .git/report || status=$?
    if [ "$status" != "$1" ] || ! grep -q "$2" .git/report; then
        echo "Expected status $1 and a line with '$2', but the status is $status." >&2
        exit 1
    fi
}

commit "The library as it is" >/dev/null
base=$(git rev-parse HEAD)

commit "No change"
expect 0 "^0 of"

plant "Round y to single precision" 'y = y.astype("float32")'
expect 1 "^LOSS.*track_digits_lost"

if [ $# = 0 ]; then
    plant "Copy X" "X = X.copy()"
    expect 1 "^LOSS.*track_extra_memory"

    plant "Wait a little" "time.sleep(0.05)"
    expect 1 "^LOSS.*time_fit"
fi
printf '\nci/regression passed the equal commit and caught every fault.\n'
