"""Scoring one series against the people of one data set."""

import math
from collections.abc import Iterable

import numpy as np

from forgetlab.analysis.benchmark.distance import score_distance
from forgetlab.analysis.benchmark.intervals import compute_half_widths
from forgetlab.analysis.benchmark.measures.base import Measure
from forgetlab.analysis.benchmark.results import (
    CurvePoint,
    DatasetScore,
    DistanceScore,
    Effect,
    EffectEstimate,
    EffectStatus,
    Estimate,
    HumanLikeness,
    LikenessReason,
    WangScore,
)
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.benchmark.wang_score import compute_wang_score
from forgetlab.core.rng import create_rng

SCORING_REVISION = 3
"""Part of every benchmark_version. Increase it with any change to this package that can change a result."""
MIN_EFFECT_SIZE = 0.1
"""An effect whose whole interval lies below this is absent."""
STATUSES_BY_STRENGTH = (EffectStatus.ABSENT, EffectStatus.CANNOT_TELL, EffectStatus.PRESENT)


def _classify_effect(estimate: Estimate) -> EffectStatus:
    if estimate.low is None or estimate.high is None:
        return EffectStatus.CANNOT_TELL
    if estimate.high < MIN_EFFECT_SIZE:
        return EffectStatus.ABSENT
    return EffectStatus.PRESENT if estimate.low > 0 else EffectStatus.CANNOT_TELL


def estimate_effects(measure: Measure, sample: Sample) -> list[EffectEstimate]:
    """Return the size and status of each of `measure.effects` in `sample`."""
    sizes = measure.compute_effect_sizes(sample.totals)
    half_widths = np.maximum(
        compute_half_widths(sample, measure.compute_effect_sizes), measure.compute_min_half_widths(sample.totals)
    )
    effects: dict[str, EffectEstimate] = {}
    for definition, size, half_width in zip(measure.effects, sizes, half_widths, strict=True):
        low, high = np.clip([size - half_width, size + half_width], min(size, -1), max(size, 1))
        estimate = Estimate.from_floats(size, low, high)
        status = _classify_effect(estimate)
        if definition.prerequisite:
            status = min(status, effects[definition.prerequisite].status, key=STATUSES_BY_STRENGTH.index)
        effects[definition.name] = EffectEstimate(estimate=estimate, status=status)
    return list(effects.values())


def _build_effects(measure: Measure, people: Sample, model: Sample) -> tuple[Effect, ...]:
    estimates = zip(measure.effects, estimate_effects(measure, people), estimate_effects(measure, model), strict=True)
    return tuple(
        Effect(name=definition.name, description=definition.description, people=people_effect, model=model_effect)
        for definition, people_effect, model_effect in estimates
    )


def _build_curve(measure: Measure, people: Sample, model: Sample) -> tuple[CurvePoint, ...]:
    estimates = zip(measure.cells, measure.estimate_profile(people), measure.estimate_profile(model), strict=True)
    return tuple(
        CurvePoint(
            panel=cell.panel.title,
            label=cell.label,
            x=cell.x,
            x_title=cell.panel.x_title,
            y_title=cell.panel.y_title,
            people=people_estimate,
            model=model_estimate,
        )
        for cell, people_estimate, model_estimate in estimates
    )


def _find_contradiction(effects: Iterable[Effect], wang_score: WangScore | None) -> LikenessReason | None:
    """Return what prevents the verdict "human-like", whatever the model's distance."""
    model_statuses = {effect.model.status for effect in effects if effect.people.status is EffectStatus.PRESENT}
    if EffectStatus.ABSENT in model_statuses:
        return LikenessReason.EFFECT_ABSENT
    if wang_score:
        score, min_score = wang_score.score.value, wang_score.ceiling.low
        if score is not None and min_score is not None and score < min_score:
            return LikenessReason.WANG_SCORE_BELOW_CEILING
    return LikenessReason.EFFECT_UNCERTAIN if EffectStatus.CANNOT_TELL in model_statuses else None


def _apply_contradiction(score: DistanceScore, reason: LikenessReason | None) -> DistanceScore:
    """A score that has too few units for a verdict, or whose verdict is already as negative, keeps its reason."""
    if reason is None or score.advantage_over_constant.low is None:
        return score
    if score.verdict in (HumanLikeness.NOT_HUMAN_LIKE, reason.verdict):
        return score
    return score.model_copy(update={"verdict": reason.verdict, "reason": reason})


def score_sample(measure: Measure, people: Sample, model: Sample) -> DatasetScore:
    """Compare two results of `measure.summarize_responses`. The result is deterministic, and `model` may be empty."""
    wang_score = None
    if people.scores is not None and model.scores is not None:
        wang_score = compute_wang_score(people.scores, model.scores)
    effects = _build_effects(measure, people, model)
    distance_score = score_distance(people, model, measure.compute_profile)
    return DatasetScore(
        distance_score=_apply_contradiction(distance_score, _find_contradiction(effects, wang_score)),
        wang_score=wang_score,
        effects=effects,
        curve=_build_curve(measure, people, model),
        participant_count=len(people),
        script_count=len(model),
    )


def score_held_out_people(measure: Measure, people: Sample, script_count: int) -> DatasetScore:
    """Score up to `script_count` people of the second half of `people`, as a model, against the first half.

    The first half is rounded up. Each person in the model's role contributes one script. It is drawn at random, since
    people's first sequences differ from their later ones.
    """
    half_count = math.ceil(len(people) / 2)
    stand_ins = people.select_units(np.arange(half_count, len(people))[:script_count])
    stand_ins = stand_ins.draw_single_scripts(create_rng("benchmark held-out scripts"))
    return score_sample(measure, people.select_units(np.arange(half_count)), stand_ins)
