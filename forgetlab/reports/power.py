"""The results of a power simulation."""

import math

from forgetlab.analysis.power import Scenario, simulate_power
from forgetlab.charts.power import plot_power
from forgetlab.charts.style import to_chart_spec
from forgetlab.core.formatting import format_exact
from forgetlab.reports.sections import DisplayColumn, ReportSection

TARGET_POWER = 0.8


def _describe_inputs(scenario: Scenario) -> str:
    inputs = [f"true curve {scenario.curve}"]
    if scenario.against:
        inputs.append(f"against {scenario.against}")
    elif scenario.difference:
        inputs.append(f"difference {format_exact(scenario.difference)}")
    else:
        inputs += [f"margin {format_exact(scenario.margin)}", f"primary measure {scenario.primary}"]
    inputs += [
        f"lags {', '.join(format_exact(lag).replace(',', '') for lag in scenario.lags)}",
        f"spread between people {format_exact(scenario.spread)}",
    ]
    return f"Inputs: {'; '.join(inputs)}."


def build_power_sections(scenario: Scenario) -> list[ReportSection]:
    power = simulate_power(scenario)
    min_participants = power[power["power"] >= TARGET_POWER].groupby("probes")["participants"].min()
    findings = []
    for probe_count in power["probes"].unique():
        if probe_count in min_participants:
            conclusion = f"{min_participants[probe_count]:,} participants are enough."
        else:
            conclusion = f"{max(scenario.participants):,} participants are too few."
        findings.append(f"With {probe_count} probes at each lag: {conclusion}")
    findings.append(_describe_inputs(scenario))
    table = power.pivot(index="participants", columns="probes", values="power")
    columns = [DisplayColumn("Participants", "participants")]
    columns += [DisplayColumn(f"{count} probes", f"power_{count}", "{:.0%}".format) for count in table.columns]
    table = table.add_prefix("power_", axis=1).rename_axis(columns=None).reset_index()
    note = (
        f"Each share comes from {scenario.studies:,} simulated studies, and is good to about "
        f"±{1 / math.sqrt(scenario.studies):.0%}. Enough means at least {TARGET_POWER:.0%}. The people are simulated, "
        "each with a script of their own."
    )
    chart = to_chart_spec(plot_power(power, TARGET_POWER))
    return [ReportSection(f"How often {scenario.describe_goal()}", note, chart, table, tuple(findings), columns)]
