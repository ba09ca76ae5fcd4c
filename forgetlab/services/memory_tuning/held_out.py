"""A chosen memory's results on held-out scripts, beside the references and the reader's prediction."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np
import pandas as pd

from forgetlab.analysis.benchmark.results import Estimate
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.benchmark.scoring import score_sample
from forgetlab.analysis.benchmark.wang_score import compute_wang_score
from forgetlab.analysis.contrasts import compute_bounds, compute_paired_contrast
from forgetlab.analysis.equivalence import compute_difference, match_probes, select_probes
from forgetlab.analysis.references import score_likeness
from forgetlab.services.comparison import extract_measures
from forgetlab.services.intervals import name_interval
from forgetlab.services.memory_search.accuracy import AccuracyTerm
from forgetlab.services.memory_search.datasets import DatasetTerms, Half
from forgetlab.services.memory_search.distances import ProfileTerm, WangTerm
from forgetlab.services.memory_search.objectives import Term
from forgetlab.services.memory_search.studies import SimulationSettings
from forgetlab.services.memory_search.surrogate import TARGET_KEY, Simulation
from forgetlab.services.memory_tuning.targets import TuningTarget


class TuningMeasure(StrEnum):
    """The values of the column `measure`."""

    LAG_DISTANCE = auto()
    PROFILE_DISTANCE = auto()
    WANG_DISTANCE = auto()
    """1 minus the score of Wang et al."""
    ACCURACY = auto()


@dataclass(frozen=True)
class HeldOutSimulations:
    """One memory on the same scripts, with the same seed."""

    model: Simulation
    reader: Simulation
    calibrated_reader: Simulation


def get_tuning_measure(term: Term) -> TuningMeasure:
    if isinstance(term, AccuracyTerm):
        return TuningMeasure.ACCURACY
    if isinstance(term, WangTerm):
        return TuningMeasure.WANG_DISTANCE
    return TuningMeasure.PROFILE_DISTANCE if isinstance(term, ProfileTerm) else TuningMeasure.LAG_DISTANCE


def _list_floats(estimate: Estimate) -> list[float]:
    return [math.nan if value is None else value for value in (estimate.value, estimate.low, estimate.high)]


def _name_references(term: Term, simulations: HeldOutSimulations) -> dict[str, object]:
    return {
        "reader_distance": term.compute_loss(simulations.reader),
        "predicted_distance": term.compute_loss(simulations.calibrated_reader),
    }


def _score_lags(target: TuningTarget, term: Term, simulations: HeldOutSimulations) -> dict[str, object]:
    surrogate = term.surrogate
    rows = target.select_rows(surrogate.task.label, target.report_where)
    rows = rows[rows["script"].isin(surrogate.rows["script"].unique())]
    people = select_probes(rows, is_by_test=surrogate.task.time_column == "test")
    scores = surrogate.rows[TARGET_KEY].assign(correct=simulations.model.correct)
    model = people[[*TARGET_KEY, "item"]].merge(scores).drop_duplicates("item")
    difference = compute_difference(people, model)
    if difference is None:
        return {}
    likeness, analysis = score_likeness(match_probes(people, model)), target.run_study.analysis
    ceiling, _, ceiling_p95 = _list_floats(likeness.ceiling)
    return {
        **extract_measures(difference),
        **_name_references(term, simulations),
        "verdict": difference.get_verdict(analysis.margin, analysis.primary),
        "human_likeness": likeness.verdict.value,
        "ceiling": ceiling,
        "ceiling_p95": ceiling_p95,
        "constant": likeness.constant,
        "people": difference.units,
    }


def _score_profile(term: ProfileTerm, people: Sample, simulations: HeldOutSimulations) -> dict[str, object]:
    model, reader, calibrated_reader = (
        score_sample(term.measure, people, term.summarize_simulation(simulation)).distance_score
        for simulation in (simulations.model, simulations.reader, simulations.calibrated_reader)
    )
    return {
        **name_interval("distance", _list_floats(model.distance)),
        "reader_distance": reader.distance.value,
        "predicted_distance": calibrated_reader.distance.value,
        "human_likeness": model.verdict.value,
        "ceiling": model.ceiling.value,
        "ceiling_p95": model.ceiling.high,
        "constant": model.constant.value,
        "people": len(people),
    }


def _score_wang_distance(term: WangTerm, simulations: HeldOutSimulations) -> dict[str, object]:
    score = compute_wang_score(term.people_scores, term.simulator.compute_scores(simulations.model))
    distance, high, low = 1 - np.array(_list_floats(score.score))
    ceiling, ceiling_p95, _ = 1 - np.array(_list_floats(score.ceiling))
    return {
        **name_interval("distance", (distance, low, high)),
        **_name_references(term, simulations),
        "ceiling": ceiling,
        "ceiling_p95": ceiling_p95,
        "constant": 1 - _list_floats(score.constant)[0],
        "people": len(term.people_scores),
    }


def _estimate_difference(scores: pd.Series, reference_scores: pd.Series | float, target_count: int) -> np.ndarray:
    """Return the mean paired difference of two series of accuracies by script, and the bounds of its interval.

    Its least width depends on `target_count`, the scored targets of all scripts, so it is applied separately.
    """
    pairs = pd.DataFrame({"score": scores, "reference_score": reference_scores}).dropna().reset_index(names="script")
    if pairs.empty:
        return np.full(3, np.nan)
    contrast = compute_paired_contrast(pairs, is_proportion=False)
    bounds = compute_bounds(contrast.difference, contrast.high - contrast.difference, target_count, is_proportion=True)
    return np.array([contrast.difference, *bounds])


def _score_accuracy(
    term: AccuracyTerm, simulations: HeldOutSimulations, winner: HeldOutSimulations
) -> dict[str, object]:
    accuracies = 1 - term.compute_script_losses(simulations.model)
    target_count = len(term.compute_target_losses(simulations.model))
    row: dict[str, object] = {
        **name_interval("accuracy", _estimate_difference(accuracies, 0.0, target_count).clip(0, 1)),
        "reader_accuracy": 1 - term.compute_loss(simulations.reader),
        "predicted_accuracy": 1 - term.compute_loss(simulations.calibrated_reader),
    }
    if simulations is not winner:
        winner_accuracies = 1 - term.compute_script_losses(winner.model)
        row |= name_interval(
            "difference_from_winner", _estimate_difference(accuracies, winner_accuracies, target_count)
        )
    return row


def score_held_out(
    target: TuningTarget, term: Term, simulations: HeldOutSimulations, winner: HeldOutSimulations
) -> dict[str, object]:
    """Return the held-out columns that the measure of `term` has."""
    if isinstance(term, AccuracyTerm):
        return _score_accuracy(term, simulations, winner)
    if isinstance(term, WangTerm):
        return _score_wang_distance(term, simulations)
    if not isinstance(term, ProfileTerm):
        return _score_lags(target, term, simulations)
    people = term.people
    if target.is_dataset:  # As in the scorecard, a few scripts are compared with the whole half.
        dataset = DatasetTerms(target.name, SimulationSettings())
        people = dataset.summarize_people(dataset.list_ranks(Half.HELD_OUT), target.report_where)
    return _score_profile(term, people, simulations)
