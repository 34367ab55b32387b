#!/bin/sh
# Installs Python and uv into .tools/python, and the workspace into .venv. Safe to repeat.
set -eu
cd "$(dirname "$0")/../.."

wanted=$( (pwd; cat deploy/local/python.yml requirements/dev.txt libs/*/pyproject.toml \
    services/*/pyproject.toml) | cksum)
[ "$(cat .venv/.installed 2>/dev/null)" = "$wanted" ] && exit 0

if ! cmp -s deploy/local/python.yml .tools/python/environment.yml; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "No conda tool found: install micromamba (or mamba or conda), then run this again." >&2
        exit 1
    }
    echo "Installing Python and uv into .tools/python"
    rm -rf .tools/python .venv
    "$conda" env create --quiet --yes --prefix "$PWD/.tools/python" --file deploy/local/python.yml
    cp deploy/local/python.yml .tools/python/environment.yml
fi

echo "Installing the workspace into .venv"
uv=.tools/python/bin/uv
$uv venv --quiet --allow-existing --python .tools/python/bin/python .venv
$uv pip install --quiet --python .venv --compile-bytecode --require-hashes -r requirements/dev.txt
for package in libs/* services/*; do set -- "$@" --editable "$package"; done
$uv pip install --quiet --python .venv --no-deps --no-build-isolation "$@"
# The local stack, the benchmarks and the fault suite are not distributions.
site=$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')
printf '%s\n' "$PWD" "$PWD/deploy/local" > "$site/aftercommit-workspace.pth"
echo "$wanted" > .venv/.installed
