import argparse

from logitmus import reserve_stdio

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m logitmus.adapters.executorch")
    parser.add_argument(
        "--dtype",
        choices=["f32", "f16", "bf16"],
        default="f32",
        help="the format of the logits; in half precision only the sampler is run",
    )
    dtype = parser.parse_args().dtype
    reserve_stdio()
    from .operations import adapter_for

    adapter_for(dtype).serve()
