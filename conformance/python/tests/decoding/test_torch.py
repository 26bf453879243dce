"""torch's tensors, on the CPU, and the tokenizers of Hugging Face."""

import numpy as np
import pytest

from logitmus import BeamStepper, Constraint, Matcher, Vocabulary

torch = pytest.importorskip("torch")
SETTINGS = {"vocab_size": 50, "beam_width": 3, "max_new_tokens": 4}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_tensor_that_requires_grad_gives_what_its_values_do(dtype):
    ours = BeamStepper(torch.tensor([[1, 2]]), device=torch.device("cpu", 0), **SETTINGS)
    plain, generator = BeamStepper([[1, 2]], **SETTINGS), torch.Generator().manual_seed(0)
    tokens, parents = torch.from_dlpack(ours.tokens), torch.from_dlpack(ours.parents)
    cache = torch.zeros(3, 0, dtype=torch.int32)
    for step in range(4):
        logits = torch.randn(3, 2, 60, generator=generator, requires_grad=True).to(dtype)[..., 5:55]
        ours.step(logits)
        plain.step(logits[:, -1].detach().float().numpy())
        cache = torch.cat([cache.index_select(0, parents), tokens[:, None]], 1)
        assert step == 3 or cache.tolist() == [plain.history(row) for row in range(3)]
    assert ours.results() == plain.results() != [[]]


@pytest.mark.parametrize(
    "logits",
    [
        torch.zeros(3, 50).to_sparse(),
        torch.zeros(3, 50, device="meta"),
        torch.zeros(50, 3).T,
        torch.zeros(3, 50).long(),
    ],
)
def test_a_tensor_that_cannot_be_read_is_named(logits):
    with pytest.raises((TypeError, ValueError), match=r"^logits: "):
        BeamStepper([[1]], **SETTINGS).step(logits)


def test_a_tokenizer_and_its_wrapper_give_one_vocabulary():
    tokenizers, transformers = pytest.importorskip("tokenizers"), pytest.importorskip("transformers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "Ġa": 1, "b": 2}, []))
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>"])
    for source in [tokenizer, transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)]:
        matcher, mask = (
            Matcher(Constraint.regex("b ?a", Vocabulary(source, 3))),
            torch.zeros(1, dtype=torch.int32),
        )
        assert matcher.accept(torch.tensor(2)) == 1
        matcher.write_mask(mask)
        assert (mask.item(), matcher.accept(np.array([1, 3]))) == (0b11, 2)
