#!/usr/bin/env bash
# What `make e2e` does: the life of a release, on a kind cluster that it makes and removes. Usage: MODEL [BUILD FLAG]...
set -euo pipefail
model=$1
shift
for program in docker kind helm; do
    command -v "$program" > /dev/null || { echo "make e2e needs $program on PATH. Install it." >&2; exit 2; }
done

work=$(mktemp -d)
cluster=tritonpack-e2e-$$
# Its own kubeconfig, so that no other cluster can be touched.
export KUBECONFIG=$work/kubeconfig
trap 'kind delete cluster --name "$cluster"; rm -rf "$work"' EXIT
kind create cluster --name "$cluster" --wait 5m

# Builds the next version of the model, and puts its images on the node. After the first, it waits for a canary.
next_version() {
    tritonpack build "$model" --name e2e --repository "$work/models" --precision fp32 --verify
    python scripts/images.py tritonpack-e2e --engine docker --bake "$work/models" "$@" > "$work/images"
    mapfile -t images < "$work/images"
    kind load docker-image --name "$cluster" "${images[@]}"
}

deploy() {
    tritonpack deploy --context "kind-$cluster" --repository "$work/models" \
        --image "${images[0]}" --test-image "${images[1]}" "$@"
}

is_live() {
    helm get manifest tritonpack | grep -F "$1" > /dev/null || { echo "The release does not run $1." >&2; exit 1; }
}

next_version "$@"
first=${images[0]}
deploy --set pools.cpu.replicas=1 --set pools.cpu.resources.requests.cpu=500m --set test.resources.requests.cpu=100m \
    --set sla.p99Ms=2000 --set test.rate=10 --set test.durationSeconds=15
is_live "$first"

# Nobody else calls this cluster, so the canaries get no share of live traffic.
next_version "$@"
status=0
deploy --canary 0 --set sla.p99Ms=1 || status=$?
[ "$status" = 1 ] || { echo "A canary that cannot hold its SLA gave status $status, and not 1." >&2; exit 1; }
is_live "$first"

deploy --canary 0
is_live "${images[0]}"
is_live live=e2e_v2

tritonpack deploy --context "kind-$cluster" --rollback
is_live "$first"
is_live live=e2e_v1
echo 'Deploy, a refused canary, a promoted canary and rollback all worked.'
