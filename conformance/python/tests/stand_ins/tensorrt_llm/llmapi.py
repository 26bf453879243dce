from dataclasses import dataclass


@dataclass(kw_only=True)
class KvCacheConfig:
    max_tokens: int | None = None
    enable_block_reuse: bool = True
