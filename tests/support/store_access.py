"""Studies of several parts, and direct access to the store."""

import sqlalchemy as sa

from forgetlab.core.config import load_config
from forgetlab.services.participants import load_participants
from forgetlab.services.studies import get_study, modify_study
from forgetlab.store import database, results, schema
from forgetlab.store.backup import PRIMARY_TABLES
from tests.support.factories import FAST_TIMING

PID, OTHER_PID = "5a9d64f5f6dfdd0001eaa73d", "60fd1c2b9e8a7d6c5b4a3921"
DELAYED = FAST_TIMING | {"kind": "delayed-pairs", "delays": ["0s", "1d", "7d"], "pairs_per_delay": 2, "rounds": 1}
PROLIFIC = {"service": "prolific", "completion_codes": ["ONE", "TWO", "THREE"]}


def replace_study(study):
    modify_study(study.name, lambda _: study)


def change_settings(**settings):
    replace_study(get_study("pilot").study.replace_settings(**settings))


def get_participant_column(name):
    return load_participants("pilot", ids=True)[name].fillna("").tolist()


def read_tables(*tables):
    """The rows of these tables, or of all but the cache."""
    with database.begin_read() as connection:
        return {
            name: connection.execute(sa.select(schema.metadata.tables[name])).all()
            for name in tables or [table.name for table in PRIMARY_TABLES]
        }


def read_records():
    """The records of the pilot's sample and runs, without those of questions and checks."""
    with database.begin_read() as connection:
        return results.read_records(connection, results.DataScope(get_study("pilot").id), include_raw_values=False)


def reset_store_caches():
    if database.get_engine.cache_info().currsize:
        database.get_engine().dispose()
    database.get_engine.cache_clear()
    load_config.cache_clear()
