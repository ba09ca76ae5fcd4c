import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import JsonValue

from forgetlab.trials.answer_types.base import INVALID_MASS_COLUMN, OptionAnswerType, decode_answer
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.replies import ReplyBody
from forgetlab.trials.replies.options import extract_number
from forgetlab.trials.scoring import Scorer
from forgetlab.trials.script import AnswerSpec

DECIMAL = re.compile(r"\s*\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*", re.ASCII)


class ScaleAnswer(OptionAnswerType):
    """A number from 0 to AnswerSpec.top. A model gives the mean of its distribution over the integers."""

    kind = "scale"
    output_columns = (
        OutputColumn("estimate", "float", "the estimate of the hidden value, such as the mean"),
        INVALID_MASS_COLUMN,
    )
    is_estimate = True

    def list_options(self, ask: AnswerSpec) -> list[str]:
        return [str(value) for value in range(ask.top + 1)]

    def convert_distribution(self, options: list[str], probabilities: NDArray[np.float64]) -> JsonValue:
        return float(probabilities @ np.arange(len(probabilities)))

    def extract_answer(self, body: ReplyBody, ask: AnswerSpec, template: PromptTemplate) -> JsonValue:
        return extract_number(body, ask.top)

    def is_valid_answer(self, answer_json: str, ask: AnswerSpec) -> bool:
        text = decode_answer(answer_json)
        return bool(DECIMAL.fullmatch(text)) and float(text) <= ask.top

    def score_responses(self, rows: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
        estimates = pd.to_numeric(rows["answer"], errors="coerce").astype(float)
        return pd.DataFrame({"estimate": estimates, "outside": rows["outside"]})
