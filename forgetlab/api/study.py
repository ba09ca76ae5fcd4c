"""The object through which Python code works with one study."""

from forgetlab.api.study_analysis import AnalysisMethods
from forgetlab.api.study_contrasts import ContrastMethods
from forgetlab.api.study_data import DataMethods
from forgetlab.api.study_measures import MeasureMethods
from forgetlab.api.study_participants import ParticipantMethods
from forgetlab.api.study_preview import PreviewMethods
from forgetlab.api.study_settings import SettingsMethods
from forgetlab.api.tuning import TuningMethods
from forgetlab.core.formatting import format_count
from forgetlab.services.run_status import list_runs
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import get_study
from forgetlab.services.study_data import load_enrollment_data


class Study(
    SettingsMethods,
    PreviewMethods,
    ParticipantMethods,
    TuningMethods,
    DataMethods,
    AnalysisMethods,
    MeasureMethods,
    ContrastMethods,
):
    """A study in the store. `create_study`, `open_study` and `import_study` return one.

    It holds no data: every method reads the store again, and so sees what the app and the commands have written.

    Example:
        >>> study = forgetlab.open_study("pilot")
        >>> study.run(model="HuggingFaceTB/SmolLM2-135M-Instruct", scripts=8)
        >>> study.plot_curves()
    """

    @pin_snapshot()
    def __repr__(self) -> str:
        stored = get_study(self.name)
        participant_ids = {session.participant_id for session in load_enrollment_data(self.name).sessions}
        details = [
            "imported" if stored.study.imported else stored.status,
            " + ".join(stored.study.get_tasks_by_label()),
            format_count(len(participant_ids), "participant"),
            format_count(len(list_runs(self.name)), "run"),
        ]
        return f"<Study {self.name!r}: {', '.join(details)}>"
