"""llguidance: its real compiler, matcher, masks for draft chains and NumPy mask kernel."""
