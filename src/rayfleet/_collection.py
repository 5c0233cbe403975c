"""Where the Ansible collection is: always beside this package, however that was installed."""

from pathlib import Path

COLLECTIONS_PATH = Path(__file__).parent.parent
COLLECTION = COLLECTIONS_PATH / "ansible_collections" / "rayfleet" / "cluster"
NODE_ROLE = COLLECTION / "roles" / "ray_node"
