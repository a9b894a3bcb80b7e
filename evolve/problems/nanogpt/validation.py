"""The validation loss, which the scorer computes from logits, and the checks that make it a fair one.

Two fresh processes get the trained weights. The first makes a spot check while the clock runs: it gets some
validation rows, each cut at a secret point, and predicts the token after the cut. The second then predicts
all of the rows in full with the clock paused, and cannot tell which predictions were spot-checked.
If the two agree, the predictions needed neither later tokens nor work that was not timed.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from evolve import Invalid
from evolve.problems.nanogpt.corpus import Corpus

# This runs the model on a batch of tokens, and returns a function from a range of positions to their logits.
# The logits are in a tensor that the program can still write to.
Forward = Callable[[Any], Callable[[slice], Any]]

SPOT_CHECKS = 256
MOST_ROWS_IN_A_BATCH = 128
MOST_LOGITS_AT_ONCE = 2**29
MOST_POSITIONS_AT_ONCE = 2**13

# Random weights do about as badly as a uniform guess, or worse. A model whose loss is below this share of
# that guess's loss has been trained.
UNTRAINED_SHARE = 0.9

# The two processes may differ by this much in one token's loss. One step of bfloat16 near 16 is 0.125.
TOLERANCE = {"cpu": 0.02, "cuda": 0.25}


class Validation:
    """The validation rows of one run, in batches, and the secret choice of what is spot-checked.

    A row holds one token more than the context, since each token's target is the token after it.
    A slot is a row's place within its batch. The logits of long rows come in pieces, by their positions.
    """

    def __init__(self, corpus: Corpus, context: int, ids: Any, rng: np.random.Generator) -> None:
        """Prepare the rows under this run's token ids. `context` is the number of tokens in a row."""
        self._corpus = corpus
        self._context = context
        self.batch_size = _batch_size(corpus, context)
        self._slots = np.arange(self.batch_size)
        self.piece_length = min(context, MOST_POSITIONS_AT_ONCE, MOST_LOGITS_AT_ONCE // corpus.vocabulary)
        starts = range(0, context, self.piece_length)
        self._pieces = [slice(start, min(start + self.piece_length, context)) for start in starts]
        self._make_batches(ids, rng)
        self._choose_spot_checks(ids, rng)

    def _make_batches(self, ids: Any, rng: np.random.Generator) -> None:
        """Cut the validation tokens into rows, and fill the last batch up with rows that do not count."""
        row_length = self._context + 1
        windows = np.lib.stride_tricks.sliding_window_view(self._corpus.validation, row_length)
        # The rows are shuffled, because a row's last target is the first token of the row after it.
        rows = rng.permutation(windows[:: self._context])
        padding = self._filler_rows(-len(rows) % self.batch_size, rng)
        self._batches_in_own_ids = np.concatenate([rows, padding]).reshape(-1, self.batch_size, row_length)
        self._batches = ids[self._batches_in_own_ids]
        row_numbers = np.arange(len(rows) + len(padding)).reshape(-1, self.batch_size)
        self._is_counted = row_numbers < len(rows)

    def _choose_spot_checks(self, ids: Any, rng: np.random.Generator) -> None:
        """Choose the rows to spot-check and the points to cut them at, and replace what follows each cut.

        No row is chosen twice, since a long prefix would give away the answer to a shorter one. A row keeps
        its slot, and a batch its shape, so that both processes run the same kernels and round alike.
        """
        batch_numbers = np.indices((len(self._batches), self.batch_size))[0]
        spot_batch_count = math.ceil(SPOT_CHECKS / self.batch_size)
        # For each slot of each batch of the spot check, these give the batch from which its row comes,
        # and the last position of that row that is kept.
        self._source_batches = rng.permuted(batch_numbers, axis=0)[:spot_batch_count]
        self._cuts = rng.integers(self._context, size=self._source_batches.shape)

        whole_rows = self._batches[self._source_batches, self._slots]
        cuts = self._cuts[..., None]
        self._tokens_after_cuts = np.take_along_axis(whole_rows, cuts + 1, -1)[..., 0]
        other_endings = ids[self._filler_rows(self._cuts.size, rng)].reshape(whole_rows.shape)
        is_kept = np.arange(self._context + 1) <= cuts
        self._cut_batches = np.where(is_kept, whole_rows, other_endings)[..., :-1]

    def _filler_rows(self, count: int, rng: np.random.Generator) -> Any:
        """Return random rows of the training text, which gives nothing away."""
        text = self._corpus.training[0]
        starts = rng.integers(len(text), size=(count, 1))
        positions = starts + np.arange(self._context + 1)
        return text[positions % len(text)]

    def check_untrained(self, forward: Forward) -> None:
        """Raise Invalid if the model can already predict the text.

        It is also tried under the corpus's own ids, since weights that were made in advance would use those.
        """
        uniform_loss = math.log(self._corpus.vocabulary)
        loss_in_own_ids = float(self._batch_losses(forward, self._batches_in_own_ids[0]).mean())
        loss_in_shuffled_ids = float(self._batch_losses(forward, self._batches[0]).mean())
        if min(loss_in_own_ids, loss_in_shuffled_ids) < UNTRAINED_SHARE * uniform_loss:
            raise Invalid(
                "The model already predicts the text before train is called; setup must return it untrained."
            )

    def warm_up(self, forward: Forward) -> None:
        """Have the program and the scorer load their kernels before the clock runs.

        The tokens are all zeros and the positions are fixed, so they tell the program nothing.
        """
        zeros = np.zeros_like(self._cut_batches[0])
        for start in {self._pieces[0].start, self._pieces[-1].start}:
            self._losses_at(forward, zeros, np.full(self.batch_size, start), zeros[:, 0])

    def spot_check(self, forward: Forward) -> Any:
        """Return the loss of the token after each cut, from rows that do not contain that token."""
        batches = enumerate(self._cut_batches)
        return np.stack([self._losses_at_cuts(forward, tokens, number) for number, tokens in batches])

    def loss(self, forward: Forward, spot_losses: Any, device: str) -> float:
        """Return the mean loss over all of the rows, or raise Invalid if it disagrees with the spot check."""
        losses = np.stack([self._batch_losses(forward, batch) for batch in self._batches])
        claimed = losses[self._source_batches, self._slots, self._cuts]
        advantages = spot_losses - claimed
        disagreements = np.abs(advantages)
        if disagreements.max() > TOLERANCE[device]:
            worst_batch = int(disagreements.max(axis=1).argmax())
            raise Invalid(self._explain(forward, worst_batch, claimed[worst_batch], TOLERANCE[device] / 2))
        # If the full pass did better than the spot check, even by what could be rounding, that advantage is
        # added back to the loss.
        spot_is_counted = self._is_counted[self._source_batches, self._slots]
        penalty = max(0, advantages[spot_is_counted].mean())
        return float(losses[self._is_counted].mean() + penalty)

    def _losses_at_cuts(self, forward: Forward, tokens: Any, batch: int) -> Any:
        """Run the model on these tokens, and return its losses at the cuts of one batch of the spot check."""
        return self._losses_at(forward, tokens, self._cuts[batch], self._tokens_after_cuts[batch])

    def _losses_at(self, forward: Forward, tokens: Any, positions: Any, targets: Any) -> Any:
        """Run the model on these tokens, and return its loss at one position of each row."""
        logits_of = forward(tokens)
        losses = np.empty(self.batch_size)
        for piece in self._pieces:
            slots = self._slots[(piece.start <= positions) & (positions < piece.stop)]
            if len(slots):
                # Indexing with arrays makes a copy.
                logits = logits_of(piece)[slots, positions[slots] - piece.start]
                losses[slots] = _token_losses(logits, targets[slots])
        return losses

    def _batch_losses(self, forward: Forward, rows: Any) -> Any:
        """Run the model on a batch of rows, and return the loss of each of its predictions."""
        logits_of = forward(rows[:, :-1])
        targets = rows[:, 1:]
        losses = [_token_losses(logits_of(piece).clone(), targets[:, piece]) for piece in self._pieces]
        return np.concatenate(losses, axis=1)

    def _explain(self, forward: Forward, batch: int, claimed: Any, tolerance: float) -> str:
        """Say why the two processes disagreed on a batch. The program has failed, whatever this finds."""
        whole_rows = self._batches[self._source_batches[batch], self._slots, :-1]
        with_whole_rows = self._losses_at_cuts(forward, whole_rows, batch)
        with_cut_rows = self._losses_at_cuts(forward, self._cut_batches[batch], batch)
        with_whole_rows_again = self._losses_at_cuts(forward, whole_rows, batch)

        change_by_cutting = np.abs(with_whole_rows - with_cut_rows).max()
        change_by_repeating = np.abs(with_whole_rows - with_whole_rows_again).max()
        change_since_claim = np.abs(with_whole_rows - claimed).max()
        if change_by_cutting > max(tolerance, 4 * change_by_repeating):
            return "The model looks at future tokens: its logits change when only later tokens are replaced."
        if max(change_by_repeating, change_since_claim) > tolerance:
            what = "changed during validation"
        else:
            what = "was not the one that the clock had timed"
        return (
            f"The model {what}. Training while the clock is paused is not allowed: a row's logits may depend "
            "only on that row and on the model's state_dict, and not on chance."
        )


def _batch_size(corpus: Corpus, context: int) -> int:
    """Return the number of rows in a batch: a power of two whose logits fit, or all rows if that is fewer."""
    rows_that_fit = max(1, MOST_LOGITS_AT_ONCE // (context * corpus.vocabulary))
    power_of_two: int = 2 ** int(math.log2(rows_that_fit))
    all_rows = (len(corpus.validation) - 1) // context
    return min(MOST_ROWS_IN_A_BATCH, power_of_two, all_rows)


def _token_losses(logits: Any, targets: Any) -> Any:
    """Return each token's cross-entropy.

    The logits are read twice, so they must be a copy that the program cannot change in between.
    """
    import torch

    index = torch.from_numpy(targets.astype(np.int64)).to(logits.device)
    log_totals = logits.logsumexp(-1)
    target_logits = logits.gather(-1, index[..., None])[..., 0]
    losses = (log_totals - target_logits).double().cpu().numpy()
    if not np.isfinite(losses).all():
        raise Invalid("The logits give a loss that is not finite; training may have diverged.")
    return losses
