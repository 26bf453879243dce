"""These stand in for your kernels. Each bans, in place, the tokens whose bits are not set."""

import numpy as np


def _bits(masks):
    return np.unpackbits(masks.view(np.uint8), axis=1, bitorder="little")


def apply_mask(logits, masks):
    allowed = np.pad(_bits(masks), [(0, 0), (0, logits.shape[1])])
    logits[allowed[:, : logits.shape[1]] == 0] = -np.inf


def apply_mask_with_a_bug(logits, masks):
    """Logits beyond the mask's last word stay allowed."""
    allowed = _bits(masks)[:, : logits.shape[1]]
    logits[:, : allowed.shape[1]][allowed == 0] = -np.inf
