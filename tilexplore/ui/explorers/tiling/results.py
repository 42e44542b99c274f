"""What Run, Sweep and Compile have found, as cards and as a verdict."""

import textwrap
from collections.abc import Iterator

from tilexplore import figures
from tilexplore.api.inside import inside
from tilexplore.api.timing import device, name_of
from tilexplore.api.tuning import Sweep, spelt
from tilexplore.ui.charts import text_card
from tilexplore.ui.drawing import Card
from tilexplore.ui.explorers.compiled.cards import headline
from tilexplore.ui.explorers.tiling import costs, sweep_charts
from tilexplore.ui.explorers.tiling.jobs import Compile, Run
from tilexplore.ui.scene import Headline

# The most of a reason that stays in view. Its card has the rest.
REASON = 220


def _reason(text: str) -> str:
    return textwrap.shorten(text, REASON, placeholder="…")


def of_run(run: Run) -> Card:
    texts = []
    if run.first_call is not None:
        texts.append(
            (f"The first call took {figures.seconds(run.first_call)}, with any compiling.", "ink")
        )
    if run.report is not None:
        texts.append((str(run.report), "ink" if run.report else "warning"))
    if run.seconds is not None:
        flops = run.traced.cost().flops
        rate = f", or {figures.flops(flops / run.seconds)}/s" if flops else ""
        texts.append((f"A call takes {figures.seconds(run.seconds)}{rate}.", "ink"))
    if names := " and ".join(run.made_up):
        advice = "Pass your own data to time your own work."
        texts.append((f"The work depends on {names}, which Run made up. {advice}", "warning"))
    texts.append((run.error, "warning"))
    return text_card("Run", f"measured here, on {device()}, through {name_of(run.back_end)}", texts)


def run_verdict(run: Run) -> Headline:
    data = f" on made-up {' and '.join(run.made_up)}" if run.made_up else ""
    if run.report is not None and not run.report:
        return Headline(f"Run{data} found a fault:", _reason(run.report.findings[0]), is_bad=True)
    if run.error:
        return Headline("Run", _reason(run.error), is_bad=True)
    if run.seconds is None:
        return Headline("Run", f"{run.task}…")
    has_reference = inside(run.traced).has_reference
    check = "agrees with its reference" if has_reference else "has no reference to compare with"
    time = f"{figures.seconds(run.seconds)} a call through {name_of(run.back_end)}"
    return Headline(f"Run{data}", f"{check}; {time}")


def compile_verdict(job: Compile) -> Headline:
    if job.built:
        return headline(job.built)
    return Headline("Triton", _reason(job.error) or f"{job.task}…", is_bad=bool(job.error))


def _faults(sweep: Sweep) -> str:
    """With no reference, a tiling that differs may be the one that is right."""
    count = sum(bool(each.fault) for each in sweep.trials)
    if inside(sweep.traced).has_reference:
        how = "is wrong or failed" if count == 1 else "are wrong or failed"
    else:
        how = f"failed, or gave other results than {spelt(sweep.tiles)}"
    return f"{count} of the {len(sweep.ran)} that were run {how}" if count else ""


def sweep_verdicts(sweep: Sweep) -> Iterator[Headline]:
    """The winner, and apart from it any that were ruled out."""
    best = sweep.best
    if best and best.seconds:
        lead = "best so far" if sweep.task or sweep.is_stopped else "best"
        time = f"{figures.seconds(best.seconds)} through {name_of(sweep.back_end)}"
        yield Headline("Sweep", f"{lead} {best.name}, {time}")
    elif best:
        yield Headline("Sweep", f"modelled best {best.name}; not run")
    else:
        text = f"{sweep.task}…" if sweep.task else "no tiling was timed"
        yield Headline("Sweep", text, is_bad=not sweep.task)
    if faults := _faults(sweep):
        yield Headline("but" if best else "as", faults, is_bad=True)


def of_sweep(sweep: Sweep) -> list[Card]:
    if not sweep.trials:
        return []
    caption = "the sliders go there, unless you moved them"
    findings = text_card("Best that fits", caption, list(_findings(sweep)))
    return [*sweep_charts.measured(sweep), sweep_charts.modelled(sweep), findings]


def _agreement(sweep: Sweep) -> str:
    if inside(sweep.traced).has_reference:
        return "It agrees with the reference."
    start = f"the result at {spelt(sweep.tiles)}"
    return f"With no reference, nothing shows that it is right: tilings are compared with {start}."


def _findings(sweep: Sweep) -> Iterator[tuple[str, str]]:
    """Sentences, each with its colour."""
    fitting, name = sum(each.cost.fits for each in sweep.trials), sweep.machine.name
    best, faulty = sweep.best, next((each for each in sweep.trials if each.fault), None)
    yield f"{fitting} of {len(sweep.trials)} tilings fit {name}.", "ink"
    if modelled := sweep.best_modelled:
        time = costs.at_most(modelled.cost, figures.seconds(modelled.cost.seconds))
        text = f"Modelled best on {name}: {modelled.name}, in {time}"
        yield costs.with_caveat(modelled.cost, text) + ".", "ink"
    if best and best.seconds:
        time = figures.seconds(best.seconds)
        yield f"Measured best on {device()}: {best.name}, in {time}. {_agreement(sweep)}", "ink"
    if faulty:
        yield f"{_faults(sweep)}. {faulty.name}: {faulty.fault}", "warning"
    if skipped := sweep.skipped:
        first = f"{skipped[0].name}: {skipped[0].skipped}"
        yield f"Triton refused or could not start {len(skipped)}, such as {first}", "faint"
    if sweep.refusals:
        yield f"The kernel refuses {len(sweep.refusals)} more, such as {sweep.refusals[0]}", "faint"
    if sweep.is_stopped:
        yield "Stopped early, so this is the best so far.", "faint"
    if sweep.error:
        yield f"Nothing was run, so nothing is checked. {sweep.error}", "warning"
