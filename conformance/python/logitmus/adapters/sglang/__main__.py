import argparse
import tempfile

from logitmus import reserve_stdio

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m logitmus.adapters.sglang")
    parser.add_argument(
        "--grammar-backend",
        choices=["xgrammar", "llguidance"],
        default="xgrammar",
        help="under llguidance, only draft_tree is offered",
    )
    backend = parser.parse_args().grammar_backend
    reserve_stdio()
    from . import environment

    with tempfile.TemporaryDirectory(prefix="sglang-") as folder:
        environment.prepare(folder)
        if backend == "xgrammar":
            from .operations import new_adapter
        else:
            from .with_llguidance import new_adapter
        with new_adapter() as adapter:
            adapter.serve()
