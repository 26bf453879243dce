from logitmus import reserve_stdio

from .device import prepare

if __name__ == "__main__":
    reserve_stdio()
    prepare()
    from .operations import adapter

    adapter.serve()
