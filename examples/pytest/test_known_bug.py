from my_kernels import apply_mask_with_a_bug

from logitmus import Adapter, array, trials

adapter = Adapter("my-kernel", "1.0")


@adapter.op("apply_mask", fields=["logits", "masks", "columns"])
def translate(request):
    logits = array("logits", request["logits"], "float32")
    masks = array("masks", request["masks"], "uint32")
    apply_mask_with_a_bug(logits[: len(masks), : request.get("columns")], masks)
    return {"logits": logits}


test_apply_mask = trials(adapter, filter=["mask/apply/*-word", "mask/apply/*-mask"], baseline="known.toml")
