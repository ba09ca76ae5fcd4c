"""Compare how people and language models forget.

Start with `create_study`, `open_study`, `import_study` or `load_dataset`, which return a `Study`, or with
`run_benchmark`, which scores a model against real people.
"""

lazy from forgetlab.analysis.retention.fitting import fit_curves
lazy from forgetlab.api.backup import create_backup, restore_backup
lazy from forgetlab.api.benchmark import estimate_benchmark_cost, run_benchmark
lazy from forgetlab.api.datasets import list_datasets, load_dataset
lazy from forgetlab.api.experiments import (
    estimate_reasoning_cost,
    run_network_experiment,
    run_reasoning_experiment,
    simulate_power,
)
lazy from forgetlab.api.fair_test import estimate_fair_test_cost, run_fair_test
lazy from forgetlab.api.gamma import fit_gamma
lazy from forgetlab.api.importing import import_study
lazy from forgetlab.api.studies import create_study, list_studies, load_example, open_study
lazy from forgetlab.api.study import Study
lazy from forgetlab.api.tables import read_table
lazy from forgetlab.api.tuning import estimate_tuning_cost, tune_memory
lazy from forgetlab.api.version import __version__
lazy from forgetlab.core.errors import UserError
lazy from forgetlab.memory.pmp import pmp
lazy from forgetlab.memory.policies import MemoryContext, MemoryPolicy
lazy from forgetlab.models import load_model
lazy from forgetlab.networks.monitor import RecallMonitor
lazy from forgetlab.networks.scheduler import ReviewScheduler
lazy from forgetlab.tasks.base import AnalysisType, Task, WordTask
lazy from forgetlab.tasks.metrics import TaskMetric
lazy from forgetlab.tasks.word_pool import WordPool
lazy from forgetlab.trials.output_columns import OutputColumn
lazy from forgetlab.trials.prompts import PromptTemplate
lazy from forgetlab.trials.script import AnswerSpec, Event, StopRule, Target

__all__ = [
    "AnalysisType",
    "AnswerSpec",
    "Event",
    "MemoryContext",
    "MemoryPolicy",
    "OutputColumn",
    "PromptTemplate",
    "RecallMonitor",
    "ReviewScheduler",
    "StopRule",
    "Study",
    "Target",
    "Task",
    "TaskMetric",
    "UserError",
    "WordPool",
    "WordTask",
    "__version__",
    "create_backup",
    "create_study",
    "estimate_benchmark_cost",
    "estimate_fair_test_cost",
    "estimate_reasoning_cost",
    "estimate_tuning_cost",
    "fit_curves",
    "fit_gamma",
    "import_study",
    "list_datasets",
    "list_studies",
    "load_dataset",
    "load_example",
    "load_model",
    "open_study",
    "pmp",
    "read_table",
    "restore_backup",
    "run_benchmark",
    "run_fair_test",
    "run_network_experiment",
    "run_reasoning_experiment",
    "simulate_power",
    "tune_memory",
]
