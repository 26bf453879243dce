"""ONNX Runtime GenAI: its real `Generator` on the CPU, over a graph whose cache holds token ids."""

import os

# The engine reads this as it loads, and would otherwise report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
