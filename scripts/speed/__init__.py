"""The parts of scripts/compare-speed that only a run on the CPU needs."""
