"""What the module `_call` is sent: the code that runs on hosts, and which of it to call."""

import io
import json
from base64 import b64encode
from collections.abc import Mapping
from zipfile import ZIP_DEFLATED, ZipFile

from rayfleet._collection import COLLECTION

MODULE = "rayfleet.cluster._call"


def _zipped_code() -> bytes:
    plugins, packed = COLLECTION / "plugins", io.BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
        archive.writestr("module_utils/__init__.py", "")
        for path in (plugins / "module_utils").rglob("*.py"):
            archive.writestr(str(path.relative_to(plugins)), path.read_bytes())
    return packed.getvalue()


_CODE = b64encode(_zipped_code()).decode()  # on import, so once for all of Ansible's forks


def request(call: str, arguments: Mapping[str, object]) -> dict[str, str]:
    """In Base64, since Ansible pastes this into the module's source and then edits that."""
    encoded = b64encode(json.dumps(arguments).encode()).decode()
    return {"call": call, "code": _CODE, "arguments": encoded}
