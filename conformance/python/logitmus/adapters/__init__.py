"""One adapter an engine. Run one as `python -m logitmus.adapters.NAME`."""
