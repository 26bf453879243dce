from logitmus import reserve_stdio

from .imports import load_only_the_beam_loop

if __name__ == "__main__":
    reserve_stdio()
    load_only_the_beam_loop()
    from .operations import adapter

    adapter.serve()
