"""The default model's autoencoder of views: it restores a view that was left out of a history.

It must pick that view from among the others of the same time. What everyone was reading then is no
help with that, so the codes hold taste, which the ranker cannot get from the trend.
"""

import math

import numpy as np
import torch
from torch import Tensor

from encoder.adagrad import Table, on_device
from encoder.arrays import Floats, Offsets
from encoder.autoencoder import weighted_sums
from encoder.company import Company, Lesson, lesson_from
from encoder.progress import Progress
from encoder.settings import EncoderSettings

_GROUPS, _GROUP_SIZE = 32, 32
# A group's views are drawn from a run of this many.
_SAME_TIME = 3000
_PASSES_AN_EPOCH = 2
_FEWEST_STEPS, _MOST_STEPS_AN_EPOCH = 60, 600
_LEARNING_RATE, _DAMPING, _INITIAL_SPREAD = 0.06, 0.003, 0.02
_PENALTY_SCALE = 5
_LONGEST_CODE = 2.0


def restoring_error(codes: Tensor, viewed: Tensor, is_own: Tensor) -> Tensor:
    """Cross-entropy within each group, where code n should pick the viewed patent n."""
    scores = torch.bmm(codes, viewed.mT).masked_fill(is_own, -1e9)
    return -scores.log_softmax(dim=2).diagonal(dim1=1, dim2=2).sum()


def train_denoiser(
    company: Company, patents: int, size: int, settings: EncoderSettings, progress: Progress
) -> Floats:
    """A code for each patent, which both encodes and decodes. Zero where it has no company.

    A code is at most 1 long, and longer the more it says.
    """
    # A step is too small to share among threads, and the other cores have their own work.
    torch.set_num_threads(1)
    random, views = np.random.default_rng(settings.seed), company.in_time
    counts = np.bincount(company.rows[views], minlength=patents)
    initial = np.zeros((patents, size), np.float32)
    taught = np.flatnonzero(counts)
    initial[taught] = _INITIAL_SPREAD * random.standard_normal((len(taught), size), np.float32)
    table, places = Table(initial, _LEARNING_RATE, _DAMPING), np.zeros(patents, np.int32)
    # Each view bears an equal share of its patent's penalty.
    penalties = (_PENALTY_SCALE * settings.weight_penalty / counts.clip(1)).astype(np.float32)
    epoch = math.ceil(_PASSES_AN_EPOCH * len(views) / (_GROUPS * _GROUP_SIZE))
    steps = max(settings.training_epochs * min(epoch, _MOST_STEPS_AN_EPOCH), _FEWEST_STEPS)
    is_met = np.zeros(patents, np.bool_)
    for step in range(steps if len(views) else 0):
        chosen = _contemporaries(len(views), random)
        lots = random.integers(2**64, size=chosen.size, dtype=np.uint64)
        lesson = lesson_from(company, views[chosen], lots, places)
        _learn(table, lesson, penalties)
        is_met[lesson.used] = True
        progress((step + 1) / steps)
    codes = table.learned()
    lengths = np.sqrt(np.einsum("ij,ij->i", codes, codes)).clip(min=_LONGEST_CODE)
    codes *= (is_met / lengths)[:, None]
    return codes


def _contemporaries(views: int, random: np.random.Generator) -> Offsets:
    run = min(_SAME_TIME, views)
    starts = (random.integers(views, size=(_GROUPS, 1)) - run // 2).clip(0, views - run)
    return np.asarray(starts + random.integers(run, size=(_GROUPS, _GROUP_SIZE)))


def _learn(table: Table, lesson: Lesson, penalties: Floats) -> None:
    used, viewed = on_device(lesson.used), on_device(lesson.viewed.ravel())
    ends, columns, values = (on_device(np.asarray(part)) for part in lesson.company)
    weights = table.read(used)
    codes = weighted_sums(ends.int(), columns, values, weights)
    wanted, shape = weights.index_select(0, viewed), (*lesson.viewed.shape, -1)
    shares = on_device(penalties[lesson.used[lesson.viewed.ravel()]])
    loss = restoring_error(codes.view(shape), wanted.view(shape), on_device(lesson.is_own))
    loss = loss + wanted.square().sum(dim=1) @ shares / 2
    table.descend(used, weights, *torch.autograd.grad(loss, weights))
