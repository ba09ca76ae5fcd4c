"""The sections that a paper's methods need, generated from the stored settings and the audit log."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from itertools import pairwise
from typing import Any

import pandas as pd

from forgetlab.analysis.reply_counts import EXCLUDED_STATUSES, WITHHELD_REASON, VerdictStatus
from forgetlab.core.formatting import format_count, format_exact
from forgetlab.core.mappings import flatten_mapping
from forgetlab.core.spec import Spec
from forgetlab.datasets.catalog import DATASETS
from forgetlab.models.spec import PERFECT_READER, PERFECT_READER_DESCRIPTION, REPLY_SETTING_NAMES, get_model_label
from forgetlab.reports.equivalence import PRIMARY_MEASURE_DESCRIPTIONS
from forgetlab.reports.references import describe_reference_methods
from forgetlab.reports.replies import format_excluded_share
from forgetlab.reports.sections import DisplayColumn, ReportSection
from forgetlab.services.redaction import Redactor, is_private_setting
from forgetlab.services.reply_counts import summarize_study_replies
from forgetlab.services.results import StudyResults, load_included_responses, load_provenance
from forgetlab.services.run_status import Run
from forgetlab.tasks.base import AnalysisType, Task

MAX_SETTING_LENGTH = 300
"""The most characters of a changed setting's value that the list of deviations quotes."""


def _join_with_and(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple) and value:
        return ", ".join(map(_format_value, value))
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _format_timestamp(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(timestamp))


def _describe_settings(spec: Spec, names: list[str]) -> str:
    sentences = []
    for name in names:
        description = (type(spec).model_fields[name].description or name).partition(";")[0]
        value = getattr(spec, name)
        if isinstance(value, bool):
            text = "yes" if value else "no"
        else:
            text = f"{_format_value(value)} ms" if name.endswith("_ms") else _format_value(value)
        sentences.append(f"{description}: {text}.")
    return " ".join(sentences)


def _describe_task(task: Task) -> str:
    omitted_names = {"kind", "name", "condition", "instructions", "words", "trials", "plugin"}
    if not getattr(task, "gaps", ()):
        omitted_names.add("repetitions")
    names = [name for name, value in task if name not in omitted_names and value not in ((), "")]
    condition = f" in the condition {task.condition}" if task.condition else ""
    text = f"The task {task.label}{condition} had these settings. {_describe_settings(task, names)}"
    if custom_words := task.get_custom_words():
        text += f" It drew on {len(custom_words):,} items of the researcher's own."
    return f"{text} {task.describe_materials()}".rstrip()


def _describe_model(run: Run, *, is_outdated: bool) -> str:
    source = run.plan.source
    if source.is_baseline:
        return f"The {get_model_label(source.name)}"
    details = [f"revision {run.revision}"]
    if source.is_function:
        details.append("a Python function")
    else:
        details.append("on a server" if source.server else source.precision)
    if source.chat:
        details.append("chat template")
    for name, value in source.model_dump(mode="json", include=set(REPLY_SETTING_NAMES), exclude_defaults=True).items():
        details.append(f"{name} {json.dumps(value, ensure_ascii=False)}")
    if is_outdated:
        details.append("an outdated measurement")
    return f"{source.name} ({', '.join(details)})"


def _describe_runs(results: StudyResults) -> Iterator[str]:
    runs_by_model, summary = defaultdict(list), summarize_study_replies(results)
    outdated_ids = set(summary.loc[summary["outdated"] != "", "run"])
    for run in results.runs:
        if run.plan.imported:
            scripts = format_count(len(run.done), "script")
            yield f"The answers of {run.plan.source.name} to {scripts} were imported, and not evaluated by forgetlab."
        elif run.done:
            runs_by_model[_describe_model(run, is_outdated=run.id in outdated_ids)].append(run)
    for model, runs in runs_by_model.items():
        memories_by_settings = defaultdict(list)
        for run in runs:
            settings = f"seed {run.plan.seed}"
            if not run.plan.source.is_baseline:
                settings = f"wording {run.plan.wording}, {settings}"
            if run.plan.filler:
                settings += f", filler {run.plan.filler}"
            memories_by_settings[len(run.done), settings].append(run.plan.memory)
        evaluations = "; ".join(
            f"{format_count(script_count, 'script')} under the memory {_join_with_and(memories)} ({settings})"
            for (script_count, settings), memories in memories_by_settings.items()
        )
        libraries = dict.fromkeys(
            f"{name} {number}" for run in runs for versions in run.versions for name, number in versions.items()
        )
        environment = f", with {', '.join(libraries)}" if libraries else ""
        yield f"{model} took {evaluations}{environment}."
    if any(run.plan.source.is_baseline for run in results.runs if run.done):
        yield PERFECT_READER_DESCRIPTION
    if runs_by_model:
        has_imported_run = any(run.plan.imported for run in results.runs)
        yield f"{'The evaluated models' if has_imported_run else 'Models'} saw the same events as people."
    yield from _describe_replies(summary)


def _describe_replies(summary: pd.DataFrame) -> Iterator[str]:
    """`summary` is from `summarize_study_replies`."""
    for series in summary.to_dict("records"):
        subject = f"In {series['task']}, {series['learner']}"
        if series["excluded_share"] > 0:
            counts = [f"{series[status]:,} {status}" for status in EXCLUDED_STATUSES if series[status]]
            text = (
                f"{subject} had {format_excluded_share(series['excluded_share'])} of its "
                f"{format_count(series['replies'], 'reply', 'replies')} excluded ({_join_with_and(counts)})"
            )
            if pd.notna(series["accuracy"]):
                text += (
                    f"; its accuracy was {series['accuracy']:.1%} without them, and "
                    f"{series['accuracy_excluded_wrong']:.1%} with them counted wrong"
                )
            yield f"{text}."
            if series["verdict_status"] == VerdictStatus.WITHHELD:
                yield f"It gets no verdict, since {WITHHELD_REASON}."
        if series["backends"]:
            backends = [
                f"{backend['backend']} ({format_count(backend['replies'], 'reply', 'replies')})"
                for backend in series["backends"]
            ]
            yield f"{subject}, a run with several backends, was served by {_join_with_and(backends)}."


def _describe_analyses(results: StudyResults) -> Iterator[str]:
    """Describe only the analyses that the data allow."""
    study, scored_rows = results.study, load_included_responses(results).dropna(subset="correct")
    is_model = scored_rows["population"] == "model"
    is_imported = scored_rows["run"].isin([run.id for run in results.runs if run.plan.imported])
    is_language_model = is_model & ~is_imported & (scored_rows["model"] != PERFECT_READER)
    if is_language_model.any():
        if any(run.plan.source.temperature for run in results.runs if run.done):
            yield (
                "A model with a temperature above 0 sampled its answers, and any other gave its greedy completion or "
                "likeliest choice."
            )
        else:
            yield "Language models answered by their greedy completion or likeliest choice."
    if any(task.analysis_type is AnalysisType.DRIFT for task in study.task):
        yield (
            "In the drift tasks, a model's estimate came from its probabilities of the valid answers, and the discount "
            "γ was that of the Bayesian filter closest to each learner's estimates, with jackknife intervals."
        )
    has_curve = scored_rows["task"].isin([task.label for task in study.task if task.has_curve])
    if scored_rows.loc[has_curve, ["lag", "delay_s"]].count().any():
        yield (
            "Curves were fitted by binomial likelihood and compared by AIC and, given two or more scripts or people, "
            "by held-out likelihood in up to five folds; their intervals come from a bootstrap over scripts and people."
        )
    if is_model.any() and not is_model.all():
        yield (
            "Models were compared with people on matched probes, with jackknife intervals over scripts and people. The "
            f"primary measure was {PRIMARY_MEASURE_DESCRIPTIONS[study.analysis.primary]}, and the margin of "
            f"equivalence ±{format_exact(study.analysis.margin)}."
        )
        yield describe_reference_methods(has_reader=bool(is_language_model.any()))


def build_methods_section(results: StudyResults) -> ReportSection:
    study, participants = results.study, load_provenance(results).participants
    exclusions = f"{participants['excluded'].count():,} were excluded."
    sentences = [f"The data were analysed with forgetlab {version('forgetlab')}."]
    if dataset := DATASETS.get(study.dataset):
        subject = "The trials are" if study.imported else "The procedure is that of"
        sentences.append(
            f"{subject} the data set {dataset.name} ({dataset.licence}; {dataset.url}): {dataset.citation}"
        )
    if study.imported:
        sentences += [
            f"The trials of {len(participants):,} participants were imported, as the task {study.task[0].kind}; "
            f"{exclusions}",
            *_describe_runs(results),
        ]
    else:
        ignored_differences = ["case", "surrounding space and punctuation"]
        if study.scoring.forgive_accents:
            ignored_differences.append("accents")
        if study.scoring.forgive_slip:
            ignored_differences.append("one typing slip")
        sentences += [
            f"Of {len(participants):,} participants who began, {participants['complete'].sum():,} finished and "
            f"{exclusions}",
            *([study.describe_imported_scripts()] if study.imported_scripts else map(_describe_task, study.task)),
            *_describe_runs(results),
            f"One scorer served people and models, and ignored {_join_with_and(ignored_differences)}.",
        ]
    sentences += _describe_analyses(results)
    return ReportSection("Methods", findings=(" ".join(sentences),))


def build_exclusions_section(results: StudyResults) -> ReportSection:
    rules = results.study.exclude
    active_names = [name for name, value in rules if value and (name != "fast_ms" or rules.too_fast)]
    note = "No rule excludes anything."
    if active_names:
        note = f"The rules of exclusion. {_describe_settings(rules, active_names)}"
    changes = load_provenance(results).audit_log.changes
    remarks = tuple(f"{_format_timestamp(change.at)}: {change.remark}." for change in changes if change.remark)
    table = (
        results.responses.dropna(subset="excluded")
        .groupby("excluded", as_index=False)
        .agg(participant_count=("participant", "nunique"), response_count=("trial", "size"))
    )
    if table.empty:
        return ReportSection("Exclusions", note, findings=(*remarks, "No stored response is excluded."))
    columns = (
        DisplayColumn("Reason", "excluded"),
        DisplayColumn("People", "participant_count"),
        DisplayColumn("Responses", "response_count"),
    )
    return ReportSection("Exclusions", note, table=table, findings=remarks, display_columns=columns)


def _number_tables(value: Any) -> Any:
    """Replace each list of tables with a dictionary keyed from 1, so that `flatten_mapping` descends into it."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value, 1))
    return {key: _number_tables(inner) for key, inner in value.items()} if isinstance(value, dict) else value


def _describe_model_changes(old_models: list[dict[str, Any]], new_models: list[dict[str, Any]]) -> Iterator[str]:
    """Compare the lists as sets, because the order of models has no effect."""
    for verb, models, other_models in (("removed", old_models, new_models), ("added", new_models, old_models)):
        for model in models:
            if model not in other_models:
                settings = (f"{key} {_format_value(value)}" for key, value in model.items() if value)
                yield f"model {verb}: {'; '.join(settings)}"


def _describe_spec_changes(old_spec: dict[str, Any], new_spec: dict[str, Any], redactor: Redactor) -> Iterator[str]:
    for name in new_spec:
        if name == "model":
            yield from _describe_model_changes(old_spec[name], new_spec[name])
            continue
        old_values, new_values = (
            flatten_mapping({name: _number_tables(spec.get(name))}, " ") for spec in (old_spec, new_spec)
        )
        for key_path in old_values | new_values:
            old_value, new_value = old_values.get(key_path), new_values.get(key_path)
            if old_value == new_value or not (old_value or new_value):
                continue
            if is_private_setting(key_path):
                yield f"{key_path}: changed"
            else:
                old_text, new_text = (
                    redactor.redact_text(_format_value(value))[:MAX_SETTING_LENGTH] for value in (old_value, new_value)
                )
                yield f"{key_path}: from {old_text} to {new_text}"


def build_preregistration_section(results: StudyResults) -> ReportSection:
    """List deviations since the first preregistration, so that preregistering again hides none."""
    provenance = load_provenance(results)
    log = provenance.audit_log
    first_index = next((index for index, change in enumerate(log.changes) if change.frozen), None)
    if first_index is None:
        return ReportSection("Preregistration", findings=("The study was never frozen with forgetlab study freeze.",))
    registration, deviations = log.changes[first_index], []
    for previous, change in pairwise(log.changes[first_index:]):
        descriptions = list(_describe_spec_changes(previous.spec, change.spec, provenance.redactor))
        if change.frozen:
            descriptions.append(f"frozen again, with the hash {change.frozen}")
        if change.remark:
            descriptions.append(change.remark)
        deviations += [(change.at, description) for description in descriptions]
    for timestamp, participant, reason in log.exclusions:
        if timestamp > registration.at:
            decision = f"excluded by hand: {reason}" if reason else "taken back in"
            deviations.append((timestamp, f"participant {participant} {decision}"))
    date = _format_timestamp(registration.at)
    if results.study.imported:
        summary = f"The data were collected elsewhere, and some were imported before the freeze on {date}, "
    else:
        started_count = sum(started_at <= registration.at for started_at in log.start_times)
        summary = (
            f"Frozen on {date}, when {started_count:,} of {len(log.start_times):,} remaining participants had begun, "
        )
    summary += f"with the hash {registration.frozen}."
    if not deviations:
        return ReportSection("Preregistration", findings=(f"{summary} Nothing has changed since.",))
    table = pd.DataFrame(deviations, columns=["timestamp", "deviation"])
    return ReportSection(
        "Preregistration",
        table=table.sort_values("timestamp", kind="stable", ignore_index=True),
        findings=(summary,),
        display_columns=(
            DisplayColumn("Date", "timestamp", _format_timestamp),
            DisplayColumn("Deviation", "deviation"),
        ),
    )
