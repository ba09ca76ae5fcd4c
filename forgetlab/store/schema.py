"""The table definitions. Times are Unix timestamps in seconds. Any change here requires a migration."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _define_table(name: str, *schema_items: Any) -> Table:
    """Define a table whose ids are never reused, so that a printed or exported id stays unambiguous."""
    return Table(name, metadata, Column("id", Integer, primary_key=True), *schema_items, sqlite_autoincrement=True)


def _define_required(name: str, column_type: Any, **options: Any) -> Column[Any]:
    return Column(name, column_type, nullable=False, **options)


def _define_foreign_key(name: str, parent_table: str, *, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, Integer, ForeignKey(f"{parent_table}.id", ondelete="CASCADE"), nullable=nullable, **options)


studies = _define_table(
    "studies",
    _define_required("name", Text, unique=True),
    _define_required("spec", JSON),
    _define_required("words", JSON),
    _define_required("preview_key", Text),
    Column("share_key", Text),  # The key of the read-only link to the charts; null if there is no link.
    _define_required("status", Text, default="open"),
    _define_required("created_at", Double),
    _define_required("assignment", Text, default="blocks"),  # The condition assignment; "alternating" in 0.1.0.
    Column("share_cohorts", JSON(none_as_null=True)),  # The groups of participants that the share page has published.
    Column("file_keys", JSON(none_as_null=True)),  # The settings that the last applied study file stated.
)

# The audit log: the spec at creation, after each change, and at each preregistration, import and erasure.
changes = _define_table(
    "changes",
    _define_foreign_key("study_id", "studies", index=True),
    _define_required("at", Double),
    _define_required("spec", JSON),
    Column("frozen", Text),  # The preregistration hash.
    Column("remark", Text),  # Describes an import or an erasure.
)

scripts = _define_table(
    "scripts",
    _define_foreign_key("study_id", "studies"),
    Column("number", Integer),  # Null for interstitial scripts, previews, and the scripts of a replaced design.
    _define_required("task", Text),
    _define_required("events", Text),
    _define_required("retired", Boolean, default=False),  # An erased participant attempted it.
    UniqueConstraint("study_id", "number", "task"),
)

# Each consent text that a participant has accepted.
consents = _define_table(
    "consents",
    _define_foreign_key("study_id", "studies"),
    _define_required("version", Text),
    _define_required("text", Text),
    UniqueConstraint("study_id", "version"),
)

participants = _define_table(
    "participants",
    _define_foreign_key("study_id", "studies", index=True),
    Column("number", Integer),  # The script number; null for a preview.
    _define_required("consent", Text),
    _define_required("tab", Text, default=""),
    Column("withdrew_at", Double),
    Column("return_code", Text, index=True, unique=True),  # Authenticates them on another device.
)

# Recruiter ids, stored separately from the response data.
identities = _define_table(
    "identities",
    _define_foreign_key("participant_id", "participants", unique=True),
    _define_foreign_key("study_id", "studies"),
    _define_required("identity", Text),
    _define_required("folded", Text),  # Lowercased, since participants may type their ids.
    UniqueConstraint("study_id", "folded"),
)

# One row for each browser that a participant has used.
keys = _define_table(
    "keys",
    _define_foreign_key("participant_id", "participants", index=True),
    _define_required("key_hash", Text, unique=True),
    _define_required("origin", Text),
    _define_required("first_part", Integer, default=1),  # The key gives no access to earlier parts.
)

# A browser deletes its pending records only if its key is here.
erased_keys = _define_table("erased_keys", _define_required("key_hash", Text, unique=True))

# A participant's latest row applies. A null reason reverts the earlier rows.
exclusions = _define_table(
    "exclusions",
    _define_foreign_key("participant_id", "participants", index=True),
    _define_required("at", Double),
    Column("reason", Text),
)

sessions = _define_table(
    "sessions",
    _define_foreign_key("participant_id", "participants", index=True),
    _define_required("part", Integer),
    _define_required("wait_s", Integer),
    _define_required("stretches", JSON),  # [attempt id, first trial, trial after the last], in presentation order.
    _define_required("recorded", Integer, default=0),
    Column("device", JSON(none_as_null=True)),
    Column("started_at", Double),
    Column("seen_at", Double),
    Column("finished_at", Double),
    _define_required("rules_version", Integer, default=1),  # The version of the exclusion rules at its start.
    Column("min_duration_s", Double),  # The total duration of its timed screens.
    _define_required("has_answer", Boolean, default=False),
    Column("key_origin", Text),  # The origin of the key that started it, or "recruiter-id" after such a takeover.
    Column("last_key_id", Integer),  # The key that opened it last.
    Column("skipped", Integer),  # The number of events that stopping rules skipped; null if it has no rule.
)

runs = _define_table(
    "runs",
    _define_foreign_key("study_id", "studies", index=True),
    _define_required("plan", JSON),
    Column("revision", Text),  # Pinned when the model is first loaded.
    _define_required(
        "versions", JSON, default=[]
    ),  # Each combination of library versions and device that evaluated it.
    _define_required("chat_frame", Text, default=""),
    _define_required("scripts", Integer),
    _define_required("listed", Boolean),  # Whether the run is active: the study still requests it.
    _define_required("activity", Text, default=""),
    _define_required("paused", Boolean, default=False),
    _define_required("error", Text, default=""),
    _define_required("failed", JSON, default={}),  # The error message by script number.
    _define_required("seconds", Double, default=0),
    _define_required("tokens_read", BigInteger, default=0),
    _define_required("tokens_written", BigInteger, default=0),
    Column("measurement_version", Integer),  # How its replies were requested and parsed; null in 0.1.0.
    Column("script_limit", Integer),  # The last participants' script that it requests; null if it requests all.
    Column("script_numbers", JSON(none_as_null=True)),  # The further scripts that it requests, or null.
)

# Attempts: one participant or one run on one script.
plays = _define_table(
    "plays",
    _define_foreign_key("script_id", "scripts", index=True),
    _define_foreign_key("participant_id", "participants", nullable=True, index=True),
    _define_foreign_key("run_id", "runs", nullable=True),
    UniqueConstraint("run_id", "script_id"),
)

# Each imported sequence. Its digest survives an erasure, so that a later import cannot restore the participant.
imports = _define_table(
    "imports",
    _define_foreign_key("study_id", "studies", index=True),
    Column("play_id", Integer, ForeignKey("plays.id", ondelete="SET NULL"), index=True),
    _define_required("sequence", Text),
    _define_required("digest", Text),
    Column("condition", Text),  # Null unless all its probes have the same condition.
)

records = Table(
    "records",
    metadata,
    _define_foreign_key("play_id", "plays", primary_key=True),
    Column("trial", Integer, primary_key=True),
    Column("answer", JSON(none_as_null=True)),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("shown_ms", Double),
    Column("rt_ms", Double),
    _define_required("flags", Text),
    Column("p_correct", Double),
    Column("in_context", Text),
    Column("outside", Double),
    Column("detail", JSON(none_as_null=True)),
    Column("raw_reply", Text),
    Column("reply_status", Text),  # Null for participants, and for runs that have no measurement_version.
    Column("backend", Text),
    sqlite_with_rowid=False,
)

# A later record of a trial that differs from the one in `records`, as when two browsers presented it.
conflicting_records = _define_table(
    "conflicting_records",
    _define_foreign_key("play_id", "plays"),
    _define_required("trial", Integer),
    _define_required("digest", Text),
    Column("answer", JSON(none_as_null=True)),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("shown_ms", Double),
    Column("rt_ms", Double),
    _define_required("flags", Text),
    UniqueConstraint("play_id", "trial", "digest"),
)

# A cache: the responses that were derived from some attempts, as Arrow tables; see `services.derivation`.
response_segments = _define_table(
    "response_segments",
    _define_foreign_key("study_id", "studies", index=True),
    _define_required("derivation_key", Text),  # A digest of the settings and the code that derived it.
    Column("min_participant_id", Integer),  # The range by which an erasure finds it; null if it has only runs.
    Column("max_participant_id", Integer),
    _define_required("attempts", LargeBinary),
    _define_required("responses", LargeBinary),
)

# Reasoning benchmarks and network trainings, which have no participants.
experiments = _define_table(
    "experiments",
    _define_required("kind", Text),
    _define_required("key", Text, unique=True),  # A digest of every setting that determines its outcomes.
    _define_required("spec", JSON),
    _define_required("made_with", JSON, default={}),  # The provenance: model revision, library versions and device.
    _define_required("activity", Text, default=""),
    _define_required("paused", Boolean, default=False),
    _define_required("error", Text, default=""),
)

# One reasoning problem, or one network training.
units = _define_table(
    "units",
    _define_foreign_key("experiment_id", "experiments"),
    _define_required("name", Text),
    _define_required("given", JSON),
    _define_required("done", Boolean, default=False),
    Column("outcome", JSON(none_as_null=True)),  # Partial until `done` is set.
    Column("detail", JSON(none_as_null=True)),
    UniqueConstraint("experiment_id", "name"),
)
