from logitmus import reserve_stdio

if __name__ == "__main__":
    reserve_stdio()
    from .operations import adapter

    adapter.serve()
