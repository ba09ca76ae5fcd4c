"""How the study of each public data set is shown by default, and what a reader must know about its design."""

from dataclasses import dataclass

from forgetlab.study.spec import Study


@dataclass(frozen=True)
class DatasetView:
    note: str = ""
    """What its factors' values mean, and what its design confounds."""
    split: tuple[str, ...] = ()
    """If not empty, it replaces the default split of an imported study."""
    group_labels: frozendict[str, str] = frozendict()
    """Replacements for the labels of the groups of `split`."""
    axes: str = "linear"
    """A key of `charts.curves.AXES`."""
    curve: str = ""
    """The curve that pages draw unless the study names one. Empty for the best overall."""


_STOPPED_SCRIPT_NOTE = (
    "A script ends where its person stopped, which caps a model's score; the -generated study has whole scripts."
)
_VIEWS = frozendict(
    {
        "hopper-cued-recall": DatasetView(
            "Practice S is restudy, and T is tests. Lag is confounded with phase and practice, and within a group with "
            "position. No final test has a lag from 36 to 92, so a line there is an interpolation.",
            split=("phase", "practice"),
            group_labels=frozendict(
                {
                    "phase=Final, practice=S": "Final test, restudied pairs",
                    "phase=Final, practice=T": "Final test, tested pairs",
                    "phase=Final, practice=(missing)": "Final test, pairs without practice",
                    "phase=TestPractice, practice=T": "Practice tests",
                }
            ),
            axes="log",
            curve="power",  # Two clusters of lags settle few parameters, and its bootstrap is eight times as fast.
        ),
        "hopper-free-recall": DatasetView(
            "Practice S is restudied, T is recalled once before the final recall, and C is the first list, a warm-up.",
            split=("phase", "practice"),
            group_labels=frozendict(
                {
                    "phase=Final, practice=C": "Final recall, warm-up list",
                    "phase=Final, practice=S": "Final recall, restudied lists",
                    "phase=Final, practice=T": "Final recall, tested lists",
                    "phase=Practice, practice=T": "Practice recall",
                }
            ),
        ),
        "wang-digit-span": DatasetView(_STOPPED_SCRIPT_NOTE),
        "wang-reverse-digit-span": DatasetView(_STOPPED_SCRIPT_NOTE),
        "wang-variable-mapping": DatasetView(_STOPPED_SCRIPT_NOTE),
        "wang-recognition": DatasetView(
            "People often missed an immediate repeat (lag 0), which no falling curve fits. Only those who made few "
            f"errors reached the long lags, which hides forgetting. {_STOPPED_SCRIPT_NOTE}",
            axes="log",
        ),
    }
)


def get_dataset_view(study: Study) -> DatasetView:
    """Return the view of the data set whose people `study` has, or else the defaults."""
    return _VIEWS.get(study.dataset, DatasetView()) if study.imported else DatasetView()
