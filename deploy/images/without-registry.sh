#!/bin/sh
# Runs a command against a private Docker engine whose base image is made from Debian's packages,
# for machines that reach no image registry:
#
#     sudo deploy/images/without-registry.sh make test-images
#
# Needs root and Debian's docker.io and debootstrap. The engine has its own socket and data root,
# changes no firewall rule, and stops with the command. Its images stay in .tools/docker.
set -eu
home=$(cd "$(dirname "$0")/../.." && pwd)/.tools/docker
# A socket's path may have about 100 bytes, which a deep checkout would exceed.
run=$(mktemp -d)
mkdir -p "$home"
export DOCKER_HOST="unix://$run/docker.sock" BASE_IMAGE=aftercommit-base:bookworm

echo '{}' > "$run/daemon.json"
dockerd --config-file "$run/daemon.json" --host "$DOCKER_HOST" --data-root "$home/data" \
    --exec-root "$run/exec" --pidfile "$run/pid" \
    --bridge=none --iptables=false --ip-forward=false --ip-masq=false > "$home/dockerd.log" 2>&1 &
engine=$!
stop() {
    kill $engine 2>/dev/null && wait $engine || true
    # dockerd leaves this mount behind once a container has used the host's network.
    umount "$run/exec/netns/default" 2>/dev/null || true
    rm -rf --one-file-system "$run"
}
trap stop EXIT
trap 'exit 130' INT TERM

tries=60
until docker version > /dev/null 2>&1; do
    if [ $((tries -= 1)) = 0 ] || ! kill -0 $engine 2>/dev/null; then
        echo "dockerd did not start. The end of $home/dockerd.log:" >&2
        tail "$home/dockerd.log" >&2
        exit 1
    fi
    sleep 1
done

if ! docker image inspect "$BASE_IMAGE" > /dev/null 2>&1; then
    echo "Making $BASE_IMAGE with debootstrap"
    debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$run/root" \
        > "$home/debootstrap.log"
    # A package mirror may be signed by a CA that only this machine trusts.
    bundle=/etc/ssl/certs/ca-certificates.crt
    cp $bundle "$run/root$bundle"
    rm -f "$run"/root/var/cache/apt/archives/*.deb
    tar -C "$run/root" -c . | docker import --change "ENV PIP_CERT=$bundle" \
        --change "ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin" - "$BASE_IMAGE"
    rm -rf "$run/root"
fi

"$@"
