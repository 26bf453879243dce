"""vLLM's command, with the test model's closed form as the architecture `Scripted`.

The wheel lacks the compiled kernels that a Llama needs on a CPU. The model and the interpreted Triton
kernels are the adapter's. vLLM's engine process imports this file again, and so gets them too.
"""

import os

from logitmus import Script, prompted
from logitmus.adapters.vllm.device import prepare

os.environ["CUDA_VISIBLE_DEVICES"] = ""
prepare()

from logitmus.adapters.vllm.model import ScriptedModel  # noqa: E402

ScriptedModel.script = Script({"vocab_size": prompted.VOCAB_SIZE, "default": {"prompted": prompted.VERSION}})

if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
