"""The objective of answering well: the error rate, or in drift a score of the estimate against the hidden state."""

from enum import StrEnum, auto

import numpy as np
import pandas as pd

from forgetlab.analysis.drift.diagnostics import score_accuracy
from forgetlab.analysis.drift.filters import compute_kl_divergence
from forgetlab.analysis.drift.sequences import parse_sequences
from forgetlab.analysis.drift.timing import EstimateTiming
from forgetlab.core.errors import UserError
from forgetlab.services.memory_search.objectives import Term
from forgetlab.services.memory_search.surrogate import Simulation, Surrogate
from forgetlab.tasks.drift_base import DriftTask


class DriftLoss(StrEnum):
    KL = auto()
    """KL(estimate ‖ truth), in nats."""
    ERROR_RATE = auto()
    """1 minus the accuracy of the recovery curves."""


class AccuracyTerm(Term):
    """The mean over scripts of each script's loss. The surrogate should not apply stops, which hide later errors."""

    def __init__(
        self,
        surrogate: Surrogate,
        study_name: str = "",
        *,
        is_selected: np.ndarray | None = None,
        drift_loss: DriftLoss = DriftLoss.KL,
    ) -> None:
        """`is_selected` marks the rows of `surrogate` that count; by default all do."""
        super().__init__(surrogate.task.label, study_name, surrogate)
        self._is_selected = np.ones(len(surrogate.rows), bool) if is_selected is None else is_selected
        self._drift_loss = drift_loss
        if isinstance(surrogate.task, DriftTask) and surrogate.rows.filter(regex="^truth").empty:
            raise UserError(f"The task {self.name!r} has no hidden state to score against; tune to people instead.")

    def _compute_drift_losses(self, simulation: Simulation, family: str) -> pd.Series:
        rows = self.surrogate.rows
        table = rows.filter(regex=r"^(step|outcome|sd|truth(_\d+)?)$").assign(sequence=rows["play_id"])
        table = table.join(simulation.tabulate_scores().filter(regex=r"^estimate(_\d+)?$"))
        losses: list[pd.Series] = []
        for batch in parse_sequences(table, family, (), EstimateTiming.AFTER)[0]:
            is_kl = self._drift_loss is DriftLoss.KL
            values = compute_kl_divergence(batch.estimates, batch.truths) if is_kl else 1 - score_accuracy(batch)
            losses.append(pd.Series(values, batch.table_index).where(batch.has_estimate))
        step_losses: pd.Series = pd.concat(losses)
        return step_losses.reindex(rows.index)

    def compute_target_losses(self, simulation: Simulation) -> pd.Series:
        """Return the loss of each selected row that has one, indexed by script number."""
        task = self.surrogate.task
        if isinstance(task, DriftTask):
            losses = self._compute_drift_losses(simulation, task.family)
        else:
            losses = pd.Series(1 - simulation.correct)
        return losses.set_axis(pd.Index(self.surrogate.rows["script"]))[self._is_selected].dropna()

    def compute_script_losses(self, simulation: Simulation) -> pd.Series:
        """Return the mean loss by script number, for paired comparisons."""
        return self.compute_target_losses(simulation).groupby("script").mean()

    def compute_loss(self, simulation: Simulation) -> float:
        return float(self.compute_script_losses(simulation).mean())
