"""ONNX Runtime GenAI: its real `Generator` on the CPU, over a graph whose cache holds token ids.

`set_logits` gives the script's row for each history that the attention mask leaves in the cache. Sequences
are those of `get_sequence`, which drops a last EOS. `sample` is a generation of one token.
"""

import os

# The engine reads this as it loads, and would otherwise report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
