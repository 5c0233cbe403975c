#!/usr/bin/python
"""Runs one of `module_utils/calls` on a host, from the code that comes with the request.

This is a module of Ansible's JSONARGS kind. The usual kind is built anew in every run and compiles
AnsibleModule on every trip, which together take longer than most of our calls.
"""

# ruff: noqa: E402
import sys

del sys.path[0]  # root must import nothing from a folder of the SSH user's

import json
import os
import traceback
from base64 import b64decode
from importlib import import_module
from tempfile import NamedTemporaryFile

DOCUMENTATION = """
module: _call
short_description: Look at a host, or change it (private to rayfleet)
description: Returns the call's answer. Logs nothing, since arguments may hold secrets.
author: The rayfleet maintainers
"""

_REQUEST = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
_OLDEST_PYTHON = (3, 9)


def answer(request: "dict[str, str]") -> object:
    if sys.version_info < _OLDEST_PYTHON:
        raise RuntimeError(f"{sys.executable} is older than 3.9; set ansible_python_interpreter")
    if request["call"] == "apply" and request["_ansible_check_mode"]:
        raise RuntimeError("nothing may be changed in check mode")
    os.chdir("/")  # root may have no rights in the SSH user's home
    with NamedTemporaryFile(prefix="rayfleet-", suffix=".zip") as code:
        code.write(b64decode(request["code"]))
        code.flush()
        sys.path.insert(0, code.name)
        call = getattr(import_module(f"module_utils.calls.{request['call']}"), request["call"])
        return call(**json.loads(b64decode(request["arguments"])))


if __name__ == "__main__":
    try:
        print(json.dumps({"answer": answer(json.loads(_REQUEST))}))
    except Exception as error:
        traceback.print_exc()
        print(json.dumps({"failed": True, "msg": f"{type(error).__name__}: {error}"}))
