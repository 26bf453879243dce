"""outlines-core: its real schema converter, index, guide and NumPy mask kernel."""
