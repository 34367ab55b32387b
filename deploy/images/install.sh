#!/bin/sh
# Fills /opt/aftercommit in an image's build stage. The build tools stay behind in /opt/build.
#
#     install.sh dependencies REQUIREMENTS_FILE
#     install.sh packages FOLDER...
set -eu
export PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
step=$1
shift

install() {
    /opt/build/bin/pip --python /opt/aftercommit/bin/python install --quiet --no-deps "$@"
}

case $step in
dependencies)
    # Wheels only: building a source archive would fetch tools that no hash covers.
    python3 -m venv /opt/build
    /opt/build/bin/pip install --quiet --require-hashes --only-binary :all: -r requirements/build.txt
    python3 -m venv --without-pip /opt/aftercommit
    install --require-hashes --only-binary :all: -r "$1"
    ;;
packages)
    /opt/build/bin/pip wheel --quiet --no-index --no-deps --no-build-isolation -w /opt/wheels "$@"
    install --no-index /opt/wheels/*.whl
    /opt/build/bin/pip --python /opt/aftercommit/bin/python check
    ;;
*)
    echo "install.sh: unknown step $step" >&2
    exit 2
    ;;
esac
