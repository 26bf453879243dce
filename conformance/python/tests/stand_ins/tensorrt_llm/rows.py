"""What the engine's documentation says that it does to a row, in that order."""

import math

import numpy as np


def log_softmax(row):
    best = row.max()
    return row if best == -math.inf else row - best - np.log(np.exp(row - best).sum())


def penalised(row, prompt, tokens, params):
    history = prompt + tokens
    counts = np.bincount(history, minlength=len(row))
    penalty = params.repetition_penalty or 1
    row = np.where(counts > 0, np.where(row > 0, row / penalty, row * penalty), row)
    row -= (counts > 0) * (params.presence_penalty or 0) + counts * (params.frequency_penalty or 0)
    banned = list(params.bad_token_ids or [])
    if size := params.no_repeat_ngram_size:
        ngrams = [history[start : start + size] for start in range(len(history) - size + 1)]
        banned += [ngram[-1] for ngram in ngrams if ngram[:-1] == history[len(history) - size + 1 :]]
    if len(tokens) < (params.min_tokens or 0) and params.end_id >= 0:
        banned.append(params.end_id)
    row[banned] = -math.inf
    return row / (params.temperature or 1)


def chosen(row, params, random):
    if params.is_greedy:
        return int(row.argmax())
    order = np.argsort(-row, kind="stable")[: params.top_k or None]
    weights = np.exp(row[order] - row.max())
    weights[weights < (params.min_p or 0)] = 0
    weights /= weights.sum()
    weights[weights.cumsum() - weights >= (params.top_p or 1)] = 0
    return int(random.choice(order, p=weights / weights.sum()))
