"""The methods of `Study` that show a task before anyone takes it."""

import pandas as pd

from forgetlab.api.messages import translate_errors
from forgetlab.api.study_base import StudyBase
from forgetlab.services.preview import build_task_preview
from forgetlab.services.studies import get_study


class PreviewMethods(StudyBase):
    @translate_errors()
    def preview_screens(self, task: str = "", *, script: int = 1) -> pd.DataFrame:
        """Return what a participant is shown, as the Studies page previews it. The design stays editable.

        Args:
            task: The task's name. By default, the first task.
            script: The script number, which fixes the condition and every shuffle.

        Returns:
            One row for each event, with its stimuli, question, target, lag and feedback.

        Example:
            >>> screens = study.preview_screens()
        """
        return build_task_preview(get_study(self.name).study, task, script).tabulate_screens()

    @translate_errors()
    def preview_prompt(self, task: str = "", *, trial: int | None = None, wording: str = "", script: int = 1) -> str:
        """Return what a model reads at one probe, under the memory `full`. No model is loaded.

        Args:
            task: The task's name. By default, the first task.
            trial: The `trial` of a row of `preview_screens` that has a target. By default, the last one.
            wording: "standalone", "plain", "numbered", "chat", "human", or one of the study's own. By default, the
                one that a model gets without chat.
            script: The script number, which fixes the condition and every shuffle.

        Returns:
            The prompt, without a chat template, a system prompt or the filler that replaces a wait.

        Example:
            >>> prompt = study.preview_prompt(wording="chat")
        """
        return build_task_preview(get_study(self.name).study, task, script).format_prompt(trial, wording)
