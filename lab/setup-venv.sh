#!/bin/sh
# Usage: setup-venv.sh PYTHON FOLDER. Makes the development environment.
set -eu
python=$1
venv=$2

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    echo "rayfleet needs Python 3.11 or later. Install one, then: make PYTHON=python3.12 ..." >&2
    exit 1
fi

if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    echo "Installing python3-venv with apt-get${sudo:+, through sudo}."
    $sudo apt-get update --quiet
    $sudo apt-get install --yes --quiet "$("$python" -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')"
fi

echo "Installing rayfleet and its development tools in $venv."
[ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check 'uv>=0.13'
"$venv/bin/uv" pip install --quiet --python "$venv" --compile-bytecode --editable . --group dev
