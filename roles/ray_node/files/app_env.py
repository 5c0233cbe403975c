"""As sitecustomize.py, gives a Serve replica its app's `env` before anything is imported."""

import json
import os
from pathlib import Path

os.environ.update(json.loads(Path(__file__).with_name("env.json").read_bytes()))
