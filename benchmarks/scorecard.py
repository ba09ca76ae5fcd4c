"""`forgetlab benchmark` at its default size and with the full memory, from an empty store and after the downloads."""

from benchmarks.harness import MODEL_NAME, print_table, run_implementation

MODEL_NAMES = ("builtin:perfect-reader", MODEL_NAME)


def main() -> None:
    rows: list[dict[str, object]] = []
    for model in MODEL_NAMES:
        result = run_implementation("forgetlab_scorecard", {"model": model})
        cpu_seconds, seconds_by_dataset = result["values"]
        totals = {"Seconds": result["seconds"], "CPU seconds": cpu_seconds, "Peak MB": result["peak_mb"]}
        rows.append({"Model": model, **totals, **seconds_by_dataset})
    print_table(rows)
