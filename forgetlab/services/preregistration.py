"""Preregistering a study, and loading the audit log from which deviations are reported."""

import time
from dataclasses import replace

from forgetlab.core.hashing import compute_digest
from forgetlab.services.studies import fetch_study
from forgetlab.store import audit_log
from forgetlab.store.audit_log import AuditLog as AuditLog
from forgetlab.store.audit_log import ChangeRow as ChangeRow
from forgetlab.store.database import begin_read, begin_write
from forgetlab.study.spec import upgrade_stored_settings

PREREGISTERED_SETTINGS = ("seed", "task", "scoring", "exclude", "model", "wording", "analysis")


def preregister_study(study_name: str) -> str:
    """Record and return a hash of PREREGISTERED_SETTINGS, the word pool and the run keys, which cover the prompts."""
    with begin_write() as connection:
        stored = fetch_study(connection, study_name, lock=True)
        spec = stored.study.model_dump(mode="json")
        digest = compute_digest(
            [spec[name] for name in PREREGISTERED_SETTINGS],
            stored.words,
            [run_spec.compute_key() for run_spec, _ in stored.study.list_run_specs()],
        )
        if not audit_log.has_preregistration(connection, stored.id, digest):
            audit_log.insert_change(connection, stored.id, ChangeRow(time.time(), spec, frozen=digest))
    return digest


def load_audit_log(study_name: str) -> AuditLog:
    with begin_read() as connection:
        log = audit_log.fetch_audit_log(connection, fetch_study(connection, study_name).id)
    # Otherwise the first change after an upgrade would report the added key as a deviation.
    return replace(log, changes=[row._replace(spec=upgrade_stored_settings(row.spec)) for row in log.changes])
