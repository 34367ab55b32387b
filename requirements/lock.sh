#!/bin/sh
# Writes the hashed requirements files. Arguments go to `uv pip compile` (--upgrade, for one).
# Each service's file is a subset of dev.txt, so an image holds the versions that were tested.
set -eu
cd "$(dirname "$0")/.."

compile() {
    .tools/python/bin/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
        --python .tools/python/bin/python --no-header --no-annotate \
        --no-emit-package aftercommit-common "$@"
}

compile requirements/dev.in services/*/pyproject.toml --output-file requirements/dev.txt "$@"
echo hatchling | compile - --constraint requirements/dev.txt --output-file requirements/build.txt
compile requirements/demo.in --constraint requirements/dev.txt --output-file requirements/demo.txt
for service in services/*; do
    compile "$service/pyproject.toml" --constraint requirements/dev.txt \
        --output-file "$service/requirements.txt"
done
