#!/bin/sh
# Install microrpc as a user would, from a wheel and from git, and run the demo and a C library's
# tests away from the checkout, with an empty cache, under a path with a space. The git install sees
# commits only.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd -P)
python="$checkout/.venv/bin/python"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/a folder"
cd "$scratch/a folder"

pip() {
    interpreter=$1
    shift
    log=$("$interpreter" -m pip --quiet "$@" 2>&1) || { echo "$log" >&2 && exit 1; }
}

check() {
    echo "== pip install $2"
    "$python" -m venv "$1"
    pip "$1/bin/python" install "$2"
    MICRORPC_CACHE="$PWD/$1 cache" "$1/bin/microrpc" demo
    MICRORPC_CACHE="$PWD/$1 cache" "$1/bin/microrpc" demo native
}

check_example() (
    echo "== pytest in a copy of examples/packbits"
    pip "$1/bin/python" install pytest hypothesis
    export MICRORPC_CACHE="$PWD/$1 cache"
    pytest="$PWD/$1/bin/pytest"
    cp -R "$checkout/examples/packbits" .
    cd packbits
    "$pytest" -q --board native --board qemu_x86 --mcu-save-baseline
    "$pytest" -q -k speed --mcu-max-regression 1
)

pip "$python" wheel --no-deps --wheel-dir . "$checkout"
wheel=$(ls microrpc-*.whl)
url=$("$python" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$checkout")

check wheel "./${wheel}[x86]"
check_example wheel
check git "microrpc[x86] @ git+file://localhost${url#file://}" # pip 23 refuses a URL with no host
if [ "$(uname -sm)" = "Linux x86_64" ]; then
    check plain "./$wheel" # with no extra, the host's gcc builds for x86
fi
