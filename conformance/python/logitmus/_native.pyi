from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from typing import (
    Any,
    Literal,
    Protocol,
    Self,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    Unpack,
    final,
    overload,
    type_check_only,
)

from numpy.typing import DTypeLike, NDArray

@type_check_only
class _Array(Protocol):
    def __dlpack__(self) -> Any: ...

@type_check_only
class _Tokenizer(Protocol):
    def to_str(self) -> str: ...

@type_check_only
class _FastTokenizer(Protocol):
    @property
    def backend_tokenizer(self) -> Any: ...

@type_check_only
class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...

@type_check_only
class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...

@type_check_only
class _CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...

_Device: TypeAlias = str | _TorchDevice | None
_Stream: TypeAlias = int | _TorchStream | _CupyStream | None
_Path: TypeAlias = str | PathLike[str]
_Ids: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_Sequences: TypeAlias = _Array | Iterable[Iterable[SupportsIndex]]
_Profile: TypeAlias = _Path | dict[str, Any] | None

@type_check_only
class _BeamSettings(TypedDict, total=False):
    num_return: int | None
    min_new_tokens: int | None
    length_penalty: float | None
    early_stopping: Literal["immediate", "heuristic", "never"] | None
    eos: int | Sequence[int] | None
    stop_sequences: Sequence[Sequence[int]] | None
    stop_strings: Sequence[str] | None
    processors: Sequence[dict[str, Any]] | None
    profile: _Profile
    threads: int | None

class DecodingError(ValueError):
    code: Literal["invalid_request", "invalid_tree", "over_limit", "no_allowed_token", "bad_logit"]

@final
class View:
    @property
    def shape(self) -> tuple[int, ...]: ...
    def tolist(self, *, stream: _Stream = None) -> list[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]: ...

@final
class Vocabulary:
    def __new__(
        cls,
        tokens: _Tokenizer | _FastTokenizer | _Path | Iterable[bytes] | SupportsIndex,
        eos: _Ids,
        *,
        size: int | None = None,
    ) -> Self: ...
    @property
    def size(self) -> int: ...
    @property
    def eos(self) -> list[int]: ...

@final
class Constraint:
    @staticmethod
    def trie(ids: _Sequences, vocabulary: Vocabulary, *, after: _Ids | None = None) -> Constraint: ...
    @staticmethod
    def regex(pattern: str, vocabulary: Vocabulary, *, after: _Ids | None = None) -> Constraint: ...
    @staticmethod
    def grammar(gbnf: str, vocabulary: Vocabulary, *, after: _Ids | None = None) -> Constraint: ...
    @staticmethod
    def json_schema(
        schema: dict[str, Any] | bool | str, vocabulary: Vocabulary, *, after: _Ids | None = None
    ) -> Constraint: ...
    @staticmethod
    def compile(spec: dict[str, Any], vocabulary: Vocabulary) -> Constraint: ...
    @staticmethod
    def load(path: _Path) -> Constraint: ...
    @staticmethod
    def map(path: _Path) -> Constraint: ...
    def save(self, path: _Path) -> None: ...
    def collect_states(self, device: str | _TorchDevice, *, stream: _Stream = None) -> int: ...
    @property
    def vocab_size(self) -> int: ...
    @property
    def eos(self) -> list[int]: ...
    @property
    def mask_words(self) -> int: ...

@final
class Hypothesis:
    def __new__(cls, tokens: Sequence[int], score: float, finish: str) -> Self: ...
    def __getnewargs__(self) -> tuple[list[int], float, str]: ...
    @property
    def tokens(self) -> list[int]: ...
    @property
    def score(self) -> float: ...
    @property
    def finish(self) -> Literal["eos", "stop", "length"]: ...

@final
class BeamStepper:
    def __new__(
        cls,
        prompts: _Sequences,
        *,
        vocab_size: int,
        beam_width: int,
        max_new_tokens: int,
        constraint: Constraint | None = None,
        vocabulary: Vocabulary | None = None,
        device: _Device = None,
        **settings: Unpack[_BeamSettings],
    ) -> Self: ...
    def step(self, logits: _Array, *, stream: _Stream = None) -> None: ...
    def reset(self, *, stream: _Stream = None) -> None: ...
    def is_done(self, *, stream: _Stream = None) -> bool: ...
    def history(self, row: int, *, stream: _Stream = None) -> list[int] | None: ...
    @overload
    def results(
        self, *, return_exceptions: Literal[False] = False, stream: _Stream = None
    ) -> list[list[Hypothesis]]: ...
    @overload
    def results(
        self, *, return_exceptions: bool, stream: _Stream = None
    ) -> list[list[Hypothesis] | DecodingError]: ...
    @property
    def rows(self) -> int: ...
    @property
    def tokens(self) -> View: ...
    @property
    def parents(self) -> View: ...
    @property
    def sums(self) -> View: ...
    @property
    def steps(self) -> View: ...
    @property
    def live_counts(self) -> View: ...
    @property
    def cache_indirection(self) -> View: ...
    @property
    def device(self) -> str: ...

@final
class Matcher:
    def __new__(cls, constraint: Constraint) -> Self: ...
    def accept(self, tokens: _Ids) -> int: ...
    def rollback(self, count: int) -> None: ...
    def write_mask(self, mask: _Array) -> None: ...
    def fork(self) -> Matcher: ...
    def may_end(self) -> bool: ...
    def has_ended(self) -> bool: ...
    @property
    def accepted(self) -> int: ...

@final
class Matchers:
    def __new__(
        cls, constraint: Constraint, count: int, *, max_rollback: int = 0, device: _Device = None
    ) -> Self: ...
    def accept(self, tokens: _Array, *, stream: _Stream = None) -> None: ...
    def rollback(self, counts: _Array, *, stream: _Stream = None) -> None: ...
    def write_masks(self, masks: _Array, *, stream: _Stream = None) -> None: ...
    def check(self, *, stream: _Stream = None) -> None: ...
    @property
    def moved(self) -> View: ...
    @property
    def device(self) -> str: ...

@final
class TreeMasker:
    def __new__(
        cls,
        constraint: Constraint,
        trees: int,
        nodes: int,
        *,
        profile: _Profile = None,
        device: _Device = None,
    ) -> Self: ...
    def write_masks(
        self,
        roots: Matchers | Matcher | Iterable[Matcher],
        next_token: _Array,
        next_sibling: _Array,
        draft_tokens: _Array,
        masks: _Array,
        *,
        stream: _Stream = None,
    ) -> None: ...
    def check(self, *, stream: _Stream = None) -> None: ...
    @property
    def statuses(self) -> View: ...
    @property
    def device(self) -> str: ...

def oracle(request: str, profile: str) -> str: ...
def judge(request: str, reply: str, greeting: str, profile: str) -> tuple[str, str]: ...
def command(words: list[str], program: str | None) -> int: ...
def cases() -> list[tuple[str, bool]]: ...

@final
class Expectation:
    def __new__(cls, baseline: PathLike[str] | None) -> Self: ...
    @property
    def stale(self) -> str | None: ...

@final
class CaseRunner:
    def __new__(cls, answer: Callable[[str], str], profile: str | None) -> Self: ...
    def run(
        self, id: str, expectation: Expectation, repeat: str, write_baseline: str
    ) -> tuple[Literal["passed", "skipped", "xfailed", "failed"], str]: ...
    def write_baseline(self, path: PathLike[str], ids: list[str]) -> list[str]: ...
