"""`junit_runner.xml`, as kubetest2 writes it: one case for each step, and here each attempt too."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from provisioner.errors import ErrorClass, ProvisionError
from provisioner.results import Attempt
from provisioner.text import printable

_ATTEMPT = "Up attempt"


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float
    error: str | None = None
    error_class: ErrorClass | None = None


def step(name: str, began: float, error: Exception | None) -> Step:
    """Return a step that ends now."""
    error_class = error.error_class if isinstance(error, ProvisionError) else None
    return Step(name, time.monotonic() - began, str(error) if error else None, error_class)


@contextlib.contextmanager
def timed_step(name: str, report: Callable[[Step], None]) -> Iterator[None]:
    """Report the block as a step when it ends. An exception fails the step, and is raised again."""
    began, failure = time.monotonic(), None
    try:
        yield
    except Exception as error:
        failure = error
        raise
    finally:
        report(step(name, began, failure))


def junit(old: bytes, suite: str, steps: Sequence[Step], attempts: Sequence[Attempt]) -> bytes:
    """Add this command's cases to a report, in place of those from an earlier try of it."""
    suite = printable(suite)
    root = ElementTree.Element("testsuite", name=suite.partition(".")[0])
    with contextlib.suppress(ElementTree.ParseError, ValueError, LookupError):
        earlier = ElementTree.fromstring(old)
        root.extend(case for case in earlier.iter("testcase") if case.get("classname") != suite)
    root.extend(_cases(suite, steps, attempts))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        root.set(total, str(len(root.findall(f"testcase/{tag}"))))
    root.set("tests", str(len(root)))
    root.set("time", f"{sum(map(_step_seconds, root)):.3f}")
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _step_seconds(case: ElementTree.Element) -> float:
    """An attempt's time is already part of Up's."""
    try:
        return 0 if case.get("name", "").startswith(_ATTEMPT) else float(case.get("time", ""))
    except ValueError:
        return 0


def _cases(
    suite: str, steps: Sequence[Step], attempts: Sequence[Attempt]
) -> Iterator[ElementTree.Element]:
    def case(step: Step, tag: str) -> ElementTree.Element:
        name, seconds = printable(step.name), f"{step.seconds:.3f}"
        element = ElementTree.Element("testcase", classname=suite, name=name, time=seconds)
        if step.error is not None:
            text = printable(
                f"{step.error_class}: {step.error}" if step.error_class else step.error
            )
            ElementTree.SubElement(element, tag, message=text.partition("\n")[0]).text = text
        return element

    for step in steps:
        yield case(step, "failure")
    # The Up step alone turns the job red, so an attempt that failed over shows as skipped.
    for number, attempt in enumerate(attempts, 1):
        name = f"{_ATTEMPT} {number}: {attempt.subject} in {attempt.where}"
        if attempt.from_spare:
            name += ", with a spare"
        seconds = (attempt.ended_at or attempt.started_at) - attempt.started_at
        reason = attempt.message or attempt.outcome or "unfinished"
        error = None if attempt.outcome == "won" else reason
        yield case(Step(name, seconds, error, attempt.error_class), "skipped")
