import os
import tempfile

from logitmus import reserve_stdio

from .device import prepare

if __name__ == "__main__":
    reserve_stdio()
    with tempfile.TemporaryDirectory() as folder:
        # vLLM keeps its rendezvous in a temporary file.
        tempfile.tempdir = folder
        prepare()
        from .operations import adapter

        adapter.serve()
    # To shut down each engine that has been started would take minutes.
    os._exit(0)
