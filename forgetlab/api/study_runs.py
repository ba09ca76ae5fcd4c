"""The methods of `Study` that evaluate models."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from forgetlab.api.arguments import OneOrMore, PathLike, to_list, to_plain_value
from forgetlab.api.messages import translate_errors
from forgetlab.api.study_base import RegisteredFunction, StudyBase
from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.models.function import FunctionModel, ModelFunction, create_function_source
from forgetlab.reports.progress import show_progress
from forgetlab.services.cost_estimation import CostEstimate
from forgetlab.services.run_status import list_runs
from forgetlab.services.run_tables import tabulate_runs
from forgetlab.services.runs import build_model_sweeps, estimate_runs, run_study
from forgetlab.services.studies import get_study, remove_models
from forgetlab.study.sweeps import ModelSweep

type Models = OneOrMore[PathLike | ModelFunction] | Mapping[str, ModelFunction]

MODEL_SETTINGS = frozenset(ModelSweep.model_fields) - {"name"}


def name_models(models: Models | None) -> tuple[list[str], dict[str, ModelFunction]]:
    """Return the name of each model, and the functions among them by that name."""
    labeled_models = models.items() if isinstance(models, Mapping) else [(None, model) for model in to_list(models)]
    names: list[str] = []
    functions: dict[str, ModelFunction] = {}
    for label, model in labeled_models:
        if callable(model):
            name = create_function_source(model, label)
            if functions.setdefault(name, model) != model:
                raise UserError(f"Two functions are both named {name!r}; name them with model={{'a': f, 'b': g}}.")
        elif label is None and isinstance(model, str | os.PathLike) and os.fspath(model).strip():
            name = os.fspath(model)
        else:
            raise UserError(
                "model must be a model's name, a directory, a function from prompt to reply, a list of those, or a "
                f"dict of functions by name; got {model!r}."
            )
        names.append(name)
    return names, functions


def build_sweeps(model_names: Sequence[str], settings: Mapping[str, Any]) -> list[ModelSweep]:
    settings = to_plain_value(settings)
    for setting in settings:
        if setting not in MODEL_SETTINGS:
            raise create_unknown_name_error("setting", setting, ["model", *sorted(MODEL_SETTINGS)])
        if not model_names:
            raise UserError(f"`{setting}` describes a model to add, so give `model` too.")
    return build_model_sweeps(model_names, **settings)


class RunMethods(StudyBase):
    def _register_functions(self, functions: Mapping[str, ModelFunction]) -> dict[str, FunctionModel]:
        """Remember each function with its revision, and warn if that revision supersedes evaluated runs."""
        function_models = {name: FunctionModel(name, function) for name, function in functions.items()}
        for name, model in function_models.items():
            revision = model.revision
            self._functions[name] = RegisteredFunction(model.function, revision)
            runs = self.list_runs()
            runs = runs[(runs["model"] == name) & runs["active"] & (runs["evaluated_scripts"] > 0)]
            if superseded_ids := runs.loc[runs["revision"] != revision, "run"].tolist():
                logging.getLogger(__name__).warning(
                    "%s, or a value that it refers to, has changed. Runs %s become inactive and keep their responses, "
                    "and every script is evaluated anew.",
                    name,
                    superseded_ids,
                )
        return function_models

    def _get_unchanged_functions(self, names: Iterable[str]) -> dict[str, FunctionModel]:
        """Return the registered functions among `names`. Only a function that is passed again may supersede a run."""
        functions = {}
        for name in names:
            if registered := self._functions.get(name):
                functions[name] = FunctionModel(name, registered.function)
                if functions[name].revision != registered.revision:
                    raise UserError(
                        f"{name}, or a value that it refers to, has changed since it was passed. Pass it as `model` "
                        "to start a new run, or call remove_model."
                    )
        return functions

    def _evaluate_sweeps(
        self,
        sweeps: Sequence[ModelSweep],
        functions: Mapping[str, FunctionModel],
        script_count: int | None,
        *,
        cluster: str,
        progress: bool,
        repeat_outdated: bool,
    ) -> None:
        if not repeat_outdated and any(run.outdated and run.plan.source.server for run in list_runs(self.name)):
            cost = estimate_runs(self.name, sweeps, script_count)
            if cost.replaced_server_runs:
                raise UserError(f"{cost} Give `repeat_outdated=True` to accept that, or call remove_model.")
        with show_progress(enabled=progress) as on_progress:
            outcome = run_study(
                self.name,
                sweeps,
                script_count,
                cluster=cluster,
                functions=functions,
                on_progress=on_progress,
            )
        if message := outcome.describe_other_runs("study.run()"):
            logging.getLogger(__name__).warning(message)
        if outcome.errors:
            raise UserError("\n".join(outcome.errors))

    @translate_errors()
    def run(
        self,
        model: Models | None = None,
        *,
        memory: OneOrMore[str] | None = None,
        wording: OneOrMore[str] | None = None,
        seed: OneOrMore[int] | None = None,
        scripts: int | None = None,
        cluster: str = "",
        progress: bool = True,
        repeat_outdated: bool = False,
        **settings: Any,
    ) -> pd.DataFrame:
        """Evaluate the missing scripts of `model`, which is added, or else of every run, as `forgetlab run` does.

        Each script is stored as it finishes, so after an interruption the same call resumes.

        Args:
            model: A Hugging Face name, a model directory, a server's model, or any function from prompt to reply; or
                a list of those, or a dict of functions by name. A function becomes the model "python:NAME", and is
                evaluated when it is passed, or when this `Study` object runs again without `model`.
            memory: One run for each, such as "full" or "pmp:k=10,rate=0.15". The default is that of `[[model]]`.
            wording: One run for each: "standalone", "plain", "numbered", "chat", "human", or one of the study's own.
            seed: One run for each, of every memory that samples, or of every memory if `temperature` is above 0.
            scripts: Evaluate the first `scripts` scripts. By default, every script that a participant took.
            cluster: The address of a Dask scheduler, on whose workers to evaluate named models.
            progress: Whether to show a progress bar in a terminal or a notebook.
            repeat_outdated: Whether to accept that an outdated run of a server is evaluated again from its start.
            **settings: Other keys of `[[model]]`: filler, chat, server, key_variable, concurrency, revision, precision,
                script_limit, system_prompt, temperature, max_tokens, thinking and extra_body.

        Returns:
            The table of `list_runs`.

        Raises:
            UserError: If a setting is invalid, or a run or a script failed. Finished scripts stay stored.

        Example:
            >>> def answer(prompt: str) -> str:
            ...     return my_agent.complete(prompt)
            >>> study.run(answer, memory=["full", "window:k=10"], scripts=8)
        """
        model_names, functions = name_models(model)
        sweeps = build_sweeps(model_names, {"memory": memory, "wording": wording, "seed": seed} | settings)
        function_models = self._register_functions(functions)
        other_names = [name for name in model_names or self._functions if name not in functions]
        function_models |= self._get_unchanged_functions(other_names)
        self._evaluate_sweeps(
            sweeps,
            function_models,
            to_plain_value(scripts),
            cluster=cluster,
            progress=progress,
            repeat_outdated=repeat_outdated,
        )
        runs = self.list_runs()
        if scripts is None and not runs["evaluated_scripts"].any():
            logging.getLogger(__name__).warning(
                "No participant has answered yet; to run ahead of them, give `scripts`."
            )
        return runs

    @translate_errors()
    def estimate_cost(
        self, model: Models | None = None, *, scripts: int | None = None, **settings: Any
    ) -> CostEstimate:
        """Estimate what `run` would cost, and change nothing, as `forgetlab run --estimate` does.

        Args:
            model: As in `run`, but not a function. The study's own function runs are not counted.
            scripts: As in `run`.
            **settings: memory, wording, seed and the other model settings of `run`.

        Returns:
            An object with `runs`, `scripts`, `tokens` and `seconds`, which is None until each model has been timed.
            For servers, `server_cost` has the ranges of requests and tokens. `print` gives it as a sentence.

        Example:
            >>> print(study.estimate_cost("openai-community/gpt2", memory="full", scripts=100))
        """
        model_names, functions = name_models(model)
        if functions:
            raise UserError(f"The cost of a function cannot be estimated; model includes {', '.join(functions)}.")
        return estimate_runs(self.name, build_sweeps(model_names, settings), to_plain_value(scripts))

    def list_runs(self) -> pd.DataFrame:
        """List the study's runs, with their settings and progress.

        Returns:
            A row for each run: `run`, its settings as in `load_responses`, `evaluated_scripts`, `missing_scripts`,
            `failed_scripts`, `refused_replies`, `truncated_replies`, `unparsed_replies`,
            `active` (False once the study no longer requests it), `paused`, `error`, `seconds`, `tokens_read`
            and `tokens_written`.

        Example:
            >>> study.list_runs().query("missing_scripts > 0")
        """
        return tabulate_runs(self.name)

    @translate_errors()
    def remove_model(self, name: str) -> None:
        """Stop evaluating a model. Its stored responses stay in the data.

        Args:
            name: The model's name, as in `list_runs`.
        """
        sweeps = get_study(self.name).study.model
        if not any(sweep.name == name for sweep in sweeps):
            model_names = list(dict.fromkeys(sweep.name for sweep in sweeps))
            raise UserError(f"The study {self.name!r} has no model {name!r}; its models are {model_names}.")
        remove_models(self.name, [sweep for sweep in sweeps if sweep.name == name])
        self._functions.pop(name, None)
