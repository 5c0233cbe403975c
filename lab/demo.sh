#!/bin/sh
# Boots the lab, deploys, verifies, runs an example and resizes a node. Started by `make demo`.
set -eu
ssh="ssh -F /run/rayfleet-lab/ssh_config"

step() {
    printf '\n==> %s\n' "$*"
}

step "Booting four local hosts"
if $ssh worker3 true 2>/dev/null; then
    echo "They are up already."
else
    python -m lab up
fi

step "ansible-playbook site.yml -i inventory/lab"
ansible-playbook site.yml -i inventory/lab

step "ray-verify -i inventory/lab"
ray-verify -i inventory/lab

step "Running examples/detect_track_stream.py on the head"
$ssh head ray-run python - < examples/detect_track_stream.py

step "Giving worker2 two more trackers while an actor runs there"
$ssh head ray-run python - < lab/pinned.py
rayfleet apply -i inventory/lab -l worker2 -e '{"ray_resources": {"detector2": 2, "tracker2": 6, "stream2": 4}}'
$ssh head ray-run python - < lab/pinned.py

step "And back to the inventory's four"
rayfleet apply -i inventory/lab
$ssh head ray-run python - end < lab/pinned.py

cat <<EOF

The lab is still up. To use it:
  . .venv/bin/activate
  \$EDITOR inventory/lab/host_vars/worker2.yml
  ray-verify -i inventory/lab
  ansible-playbook site.yml -i inventory/lab
  $ssh head ray-run ray status
To take it down:
  make lab-down
EOF
