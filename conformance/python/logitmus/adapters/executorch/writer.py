"""ExecuTorch's writer of `.pte` files, without the compiler around it, which takes ten seconds to import."""

import importlib
import importlib.util
import sys

if "executorch.exir" not in sys.modules and (_spec := importlib.util.find_spec("executorch.exir")):
    # The package is made and not run, so only the modules that are named here are loaded.
    sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)

schema = importlib.import_module("executorch.exir.schema")
_program = importlib.import_module("executorch.exir._serialize._program")


def serialized(program: object) -> bytes:
    return bytes(_program.serialize_pte_binary(_program.PTEFile(program)))
