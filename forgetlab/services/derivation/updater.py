"""Keeping every study's stored segments current in the background, so that no reader finds much to score."""

import logging
import time

from forgetlab.core.errors import StoreUnavailableError, UserError
from forgetlab.services.derivation.cache import is_cacheable, update_segments
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import fetch_study, list_study_names
from forgetlab.services.study_data import get_data_version
from forgetlab.store.database import begin_read

UPDATE_INTERVAL_S = 20
"""The pause between passes. It also delays the first, so that it does not compete with the start of the app."""


@pin_snapshot()
def update_study_segments(study_name: str) -> None:
    with begin_read() as connection:
        stored = fetch_study(connection, study_name)
        if is_cacheable(stored.study):
            update_segments(connection, stored)


class SegmentUpdater:
    def __init__(self) -> None:
        self._data_versions: dict[str, object] = {}
        self._next_pass_at = time.monotonic() + UPDATE_INTERVAL_S
        self._has_unseen_commit = False

    def record_commit(self) -> None:
        self._has_unseen_commit = True

    def update_if_due(self) -> None:
        """Update the studies whose data have changed, if there was a commit and UPDATE_INTERVAL_S have passed."""
        if not self._has_unseen_commit or time.monotonic() < self._next_pass_at:
            return
        for study_name in list_study_names():
            try:
                self._update_study(study_name)
            except StoreUnavailableError:
                raise
            except UserError:  # The study was deleted meanwhile, or its plug-in failed, which its readers are told.
                continue
            except Exception:  # A crash would stop the model runs. Whoever reads this study gets the same error.
                logging.exception("Cannot derive the responses of the study %r.", study_name)
        self._has_unseen_commit, self._next_pass_at = False, time.monotonic() + UPDATE_INTERVAL_S

    @pin_snapshot()
    def _update_study(self, study_name: str) -> None:
        data_version = get_data_version(study_name)
        if self._data_versions.get(study_name) != data_version:
            self._data_versions[study_name] = data_version
            update_study_segments(study_name)
