"""The events on which the perfect reader's answer to a probe can depend, so that tuning may ignore the others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from forgetlab.tasks.base import Task
from forgetlab.tasks.custom import CustomTask
from forgetlab.tasks.digit_span import DigitSpan
from forgetlab.tasks.n_back import NBack
from forgetlab.tasks.pair_base import PairTask
from forgetlab.tasks.recognition import Recognition
from forgetlab.tasks.variable_mapping import VariableMapping
from forgetlab.trials.scoring import normalize_text
from forgetlab.trials.script import Event


def iterate_evidence_trials(task: Task, events: Sequence[Event]) -> Iterator[list[int]]:
    """Yield, for each scored probe, the earlier trials after the practice that `task.read_answer` may use, in order.

    They are all trials, unless the method is one of those named here: drift and a plug-in's own may use any.
    """
    method = type(task).read_answer
    uses_cue = method in (PairTask.read_answer, VariableMapping.read_answer)
    uses_only_presentations = method in (Task.read_answer, Recognition.read_answer, NBack.read_answer)
    trials_by_cue: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for trial, event in enumerate(events):
        scope = event.scope if method is VariableMapping.read_answer else ""
        cue_trials = trials_by_cue[scope, normalize_text(event.show[0])] if uses_cue and event.show else []
        if event.targets:
            presentations = {trial - lag - 1 for target in event.targets for lag in target.lags}
            evidence: Iterable[int] = range(trial)
            if uses_cue or uses_only_presentations or (method is CustomTask.read_answer and presentations):
                evidence = sorted(presentations.union(cue_trials))
            elif method is DigitSpan.read_answer:
                evidence = range(min(presentations), trial)
            yield [index for index in evidence if not events[index].practice]
        if len(event.show) > 1 or event.feedback:
            cue_trials.append(trial)
