"""Scorecards as one flat table, for JSON and for Python."""

from collections.abc import Iterable

import pandas as pd

from forgetlab.analysis.benchmark.results import Effect, Estimate
from forgetlab.services.benchmark.rows import ScorecardRow


def _flatten_estimate(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    estimate = estimate or Estimate()
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _flatten_effect(effect: Effect) -> dict[str, object]:
    return {
        "name": effect.name,
        "people_status": effect.people.status.value,
        **_flatten_estimate("people", effect.people.estimate),
        "model_status": effect.model.status.value,
        **_flatten_estimate("model", effect.model.estimate),
    }


def _flatten_row(row: ScorecardRow) -> dict[str, object]:
    distance_score, wang_score, reader = row.score.distance_score, row.score.wang_score, row.reader
    return {
        "dataset": row.dataset,
        "model": row.model,
        "memory": row.memory or None,
        "verdict": distance_score.verdict.value if row.has_verdict else None,
        "verdict_reason": distance_score.reason.value if row.has_verdict and distance_score.reason else None,
        **_flatten_estimate("distance", distance_score.distance),
        **_flatten_estimate("ceiling", distance_score.ceiling),
        **_flatten_estimate("constant", distance_score.constant),
        **_flatten_estimate("advantage_over_constant", distance_score.advantage_over_constant),
        **_flatten_estimate("reader_distance", reader.distance if reader else None),
        "reader_verdict": reader.verdict.value if reader else None,
        **_flatten_estimate("wang_score", wang_score.score if wang_score else None),
        **_flatten_estimate("wang_ceiling", wang_score.ceiling if wang_score else None),
        **_flatten_estimate("wang_constant", wang_score.constant if wang_score else None),
        **_flatten_estimate("reader_wang_score", reader.wang_score if reader else None),
        **_flatten_estimate("agreement", row.agreement),
        "effects": [_flatten_effect(effect) for effect in row.score.effects],
        "benchmark_version": row.benchmark_version,
        "data_version": row.data_version or None,
        "kind": row.subject_kind.value,
        "wording": row.wording,
        "variant": row.variant or None,
        "revision": row.revision or None,
        "participants": row.size,
        "scripts": row.score.script_count,
        "compared_people": row.score.participant_count,
        "replies": row.reply_count,
        "excluded_replies": row.excluded_reply_count,
        "verdict_status": row.verdict_status.value,
        "complete": row.is_complete,
        "seconds": row.seconds,
        "note": row.note or None,
        "command": row.command or None,
    }


def tabulate_scorecards(rows: Iterable[ScorecardRow]) -> pd.DataFrame:
    """Return one row for each of `rows`. `effects` holds lists of dictionaries, and an undefined estimate is NaN."""
    table = pd.DataFrame([_flatten_row(row) for row in rows])
    estimate_names = [column.removesuffix("_low") for column in table.columns if column.endswith("_low")]
    return table.astype({name + suffix: float for name in estimate_names for suffix in ("", "_low", "_high")})
