from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from pydantic import Field, JsonValue

from forgetlab.tasks.drift_base import DriftTask, State
from forgetlab.trials.answer_types.sliders import SlidersAnswer
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.script import AnswerSpec

MIN_JUMP_DISTANCE = 0.25
"""A total variation distance. A smaller jump could not be noticed."""


class Die(DriftTask):
    """A biased die, whose bias jumps (after Foucault & Meyniel, 2024, who used two outcomes)."""

    kind: str = "die"
    faces: int = Field(2, ge=2, le=6, description="Faces of the die")

    title = "A loaded die"
    display_order = 70
    family = "die"
    output_columns = (
        *DriftTask.output_columns,
        OutputColumn("truth_N", "float", "the true probability of the face with this number"),
        *SlidersAnswer.output_columns,
    )

    @property
    def face_count(self) -> int:
        return self.faces

    def get_instructions(self) -> str:
        return (
            "A loaded die is rolled again and again, so some of its faces come up more often than others. "
            "Now and then it is secretly swapped for one that is loaded differently.\n\n"
            "After each roll, set the sliders to show how likely you think each face is on the next roll. "
            "Drag them, or use the arrow keys and Tab. Then press Enter.\n\n"
            "The practice has a die of its own. Please do not write anything down."
        )

    def get_template(self) -> PromptTemplate:
        return PromptTemplate(
            instructions=(
                f"A loaded die with faces 1 to {self.faces} is rolled. Its bias may change. Predict each roll."
            ),
            lines={"outcome": "Roll: $cue"},
            questions={"outcome": "Roll: $cue\nRoll:"},
        )

    def get_chat_template(self) -> PromptTemplate:
        """Ask for the next roll, since a chat model otherwise repeats the history from its start."""
        other_faces = ", ".join(map(str, range(1, self.faces)))
        question = f"What is the next roll, {other_faces} or {self.faces}? Reply with only the number."
        return self.get_template().model_copy(update={"questions": {"outcome": f"Roll: $cue\n{question}\nNext roll:"}})

    def draw_state(self, previous_state: State | None, rng: Generator) -> State:
        while True:
            # A fifth is spread evenly, so that no face is impossible: two faces lie between .1 and .9.
            bias = 0.8 * rng.dirichlet(np.ones(self.faces)) + 0.2 / self.faces
            state = {f"truth_{face}": probability for face, probability in enumerate(bias.tolist(), 1)}
            if not previous_state or self.is_valid_jump(previous_state, state):
                return state

    def is_valid_jump(self, previous_state: State, state: State) -> bool:
        return sum(abs(state[column] - previous_state[column]) for column in state) / 2 >= MIN_JUMP_DISTANCE

    def draw_outcome(self, state: State, rng: Generator) -> int:
        return 1 + int(rng.choice(self.faces, p=list(state.values())))

    def estimate_state(self, outcomes: Sequence[int]) -> JsonValue:
        """Laplace's rule of succession."""
        return [(outcomes.count(face) + 1) / (len(outcomes) + self.faces) for face in range(1, self.faces + 1)]

    def build_answer_spec(self) -> AnswerSpec:
        faces = tuple(str(face) for face in range(1, self.faces + 1))
        return AnswerSpec("sliders", "This was rolled. How likely is each face next?", faces)
