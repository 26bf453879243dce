"""SGLang's `Engine`, in one process, so that each request can bring a model of its own.

An engine takes seconds to start, and nearly every case has another vocabulary. So the scheduler and the
detokenizer run in threads, where `load` can replace what they took from the checkpoint.
"""

import asyncio
import json
import os
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from sglang.srt.entrypoints.engine import Engine, SchedulerInitResult
from sglang.srt.managers import load_snapshot
from sglang.srt.managers.detokenizer_manager import DetokenizerManager
from sglang.srt.managers.scheduler import Scheduler
from sglang.srt.runtime_context import SpawnRanks, get_context, publish

from logitmus import Json, Refused, Script, Unsupported

from . import on_cpu
from .corpus import ScriptedCorpus
from .environment import DEVICE
from .tokenizer import new_tokenizer
from .worker import Crash

LONGEST_SEQUENCE = 8192
WIDEST_BEAM = 1024
_LONGEST_DRAFT = 127
# The engine keeps a few positions of its context for itself.
_CONTEXT = LONGEST_SEQUENCE + 2 * _LONGEST_DRAFT + 32

_OPTIONS = {
    "device": DEVICE,
    "host": "127.0.0.1",
    # One rank meets no other, so it binds no port.
    "nccl_port": 0,
    "load_format": "dummy",
    # Token ids are exact in it.
    "dtype": "float32",
    "attention_backend": "torch_native",
    "page_size": 1,
    "max_total_tokens": 1 << 18,
    "max_running_requests": WIDEST_BEAM + 1,
    "disable_cuda_graph": True,
    "disable_overlap_schedule": True,
    "sleep_on_idle": True,
    "enable_custom_logit_processor": True,
    "incremental_streaming_output": True,
} | ({"sampling_backend": "pytorch"} if DEVICE == "cpu" else {})

_SPECULATION = {
    "speculative_algorithm": "NGRAM",
    "speculative_num_draft_tokens": _LONGEST_DRAFT + 1,
    # The drafter is then shown whole histories.
    "speculative_ngram_max_trie_depth": _CONTEXT,
    "max_running_requests": 128,
}


class ScriptedEngine(Engine):  # type: ignore[misc]
    """A process can have only one."""

    scheduler: Any
    detokenizer: Any
    _crash: Future[None] = Future()

    def __init__(self, *, speculates: bool = False) -> None:
        if DEVICE == "cpu":
            on_cpu.install()
        # On a CPU, it can be imported only now.
        from sglang.srt.speculative import ngram_worker

        ngram_worker.NgramCorpus = ScriptedCorpus
        folder = Path(tempfile.mkdtemp())
        os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = (folder / "group").as_uri()
        # It would stay behind in /dev/shm.
        load_snapshot.shm_path_for = lambda _: str(folder / "load")
        self._no_text = new_tokenizer({}, 0)
        _write_checkpoint(folder, self._no_text)
        super().__init__(model_path=str(folder), **_OPTIONS | (_SPECULATION if speculates else {}))
        self._crashed = asyncio.wrap_future(self._crash, loop=self.loop)
        if speculates:
            # Under speculation, a seed counts only in this mode. At start-up it would replace attention too.
            get_context().override("logitmus", enable_deterministic_inference=True)

    @classmethod
    def _launch_scheduler_processes(cls, server_args: Any, port_args: Any, *_: Any) -> tuple[Any, list[Any]]:
        publish(server_args, role="scheduler", ranks=SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0))
        cls.scheduler = Scheduler(server_args, port_args)
        result = SchedulerInitResult(scheduler_infos=[cls.scheduler.get_init_info()])
        # The tokenizer manager checks whose settings these are. To publish anew would lose the scheduler's.
        get_context()._publish_role = "tokenizer"
        cls._run("scheduler", cls.scheduler.run_event_loop)
        return result, []

    @classmethod
    def _launch_detokenizer_subprocesses(cls, server_args: Any, port_args: Any, **_: Any) -> tuple[Any, Any]:
        cls.detokenizer = DetokenizerManager(server_args, port_args)
        cls._run("detokenizer", cls.detokenizer.event_loop)
        return [], []

    @classmethod
    def _run(cls, name: str, loop: Callable[[], None]) -> None:
        def run() -> None:
            try:
                loop()
            except Exception as cause:
                crash = Crash(f"the {name} died of {type(cause).__name__}: {cause}")
                crash.__cause__ = cause
                cls._crash.set_exception(crash)

        threading.Thread(target=run, name=name, daemon=True).start()

    def load(self, request: Json, vocab_size: int, grammar_backend: Any) -> None:
        """Gives the idle engine the request's model, tokenizer, EOS ids and drafter."""
        scheduler, runner = self.scheduler, self.scheduler.tp_worker.model_runner
        runner.model.script, runner.model.vocab_size = Script(request["model"]), vocab_size
        for owner in (self.tokenizer_manager, scheduler, runner):
            owner.model_config.vocab_size = owner.model_config.token_id_vocab_size = vocab_size
            owner.model_config.hf_eos_token_id = set(request["eos"])
        scheduler.sampling_params_pool.penalty_state_pool.__init__(vocab_size, runner.device)
        has_text = "text" in request or request["stop_strings"]
        tokenizer = new_tokenizer(request, vocab_size) if has_text else self._no_text
        for owner in (self.tokenizer_manager, scheduler, self.detokenizer):
            owner.tokenizer = tokenizer
        self.detokenizer.vocab_size = len(tokenizer)
        scheduler.grammar_manager.grammar_backend = grammar_backend
        if "draft" in request:
            self._load_drafter(Script(request["draft"]["model"]), request["draft"]["length"], vocab_size)

    def _load_drafter(self, script: Script, length: int, vocab_size: int) -> None:
        if not 0 < length <= _LONGEST_DRAFT or script.vocab_size != vocab_size:
            raise Unsupported("draft", f"the adapter drafts 1 to {_LONGEST_DRAFT} of the model's own tokens")
        worker = self.scheduler.draft_worker
        worker.ngram_corpus.script, worker.ngram_corpus.length = script, length
        worker.draft_token_num = worker.speculative_num_draft_tokens = length + 1
        get_context().override("logitmus", speculative_num_draft_tokens=length + 1)
        worker._init_preallocated_tensors()

    def ask(self, batches: list[Json]) -> list[list[Json]]:
        """Calls `generate` with each set of arguments at once. Each gives outputs, or chunks of streams."""

        async def collect(arguments: Json) -> list[Json]:
            answer = await self.async_generate(**arguments)
            return [chunk async for chunk in answer] if arguments.get("stream") else list(answer)

        async def collect_all() -> list[Any]:
            answers = await asyncio.gather(*map(collect, batches), return_exceptions=True)
            for answer in answers:
                if isinstance(answer, BaseException):
                    raise answer
            return answers

        try:
            outputs: list[list[Json]] = self._wait_for(collect_all())
            return outputs
        except Crash:
            raise
        except Exception as cause:
            # The rest of the batch may still be running. Only an idle scheduler flushes its cache.
            while not self._wait_for(self.tokenizer_manager.flush_cache()).success:
                pass
            if isinstance(cause, ValueError):
                raise Refused(str(cause)) from cause
            raise

    def _wait_for(self, work: Any) -> Any:
        """Its result, unless a thread of the engine dies first."""
        either = [self.loop.create_task(work), self._crashed]
        done, _ = self.loop.run_until_complete(asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED))
        return (self._crashed if self._crashed.done() else done.pop()).result()


def _write_checkpoint(folder: Path, tokenizer: Any) -> None:
    config = {
        "model_type": "llama",
        "architectures": ["Scripted"],
        "vocab_size": len(tokenizer),
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": _CONTEXT,
    }
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer.save_pretrained(folder)
