"""Under BITLENS_NO_SKIPS=1, a skip fails unless it is for hardware that the machine lacks."""

import os

import pytest

ABSENT_HARDWARE = "absent hardware: "


def refuse_skip(report):
    if os.environ.get("BITLENS_NO_SKIPS") != "1" or not report.skipped:
        return
    if not hasattr(report, "wasxfail") and ABSENT_HARDWARE not in (reason := report.longrepr[2]):
        report.outcome = "failed"
        report.longrepr = f"BITLENS_NO_SKIPS=1 forbids this skip. {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    refuse_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    refuse_skip((yield).get_result())
