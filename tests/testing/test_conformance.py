"""The conformance suite covers the IR, fails a wrong target, and reports what is unsupported or missing."""

import math
from dataclasses import replace

import numpy as np
import pytest

import kernelbuild
from kernelbuild import BuildError, sdk
from kernelbuild.core.ir.ops import ABBREVIATIONS, ON_HOST, OPS
from kernelbuild.core.ir.walk import expressions, nodes
from kernelbuild.plugins.cpu_openmp.renderer import CRenderer
from kernelbuild.registry import installed
from kernelbuild.testing import require_target
from kernelbuild.testing.conformance import Conformance, linear, operations, suite
from kernelbuild.testing.conformance.subject import Subject


@pytest.fixture
def limited(monkeypatch):
    def declare(**unsupported):
        capabilities = sdk.Capabilities(unsupported=sdk.Unsupported(**unsupported))
        target = replace(installed().target("cpu_openmp"), capabilities=capabilities)
        monkeypatch.setitem(installed().targets, "cpu_openmp", target)
        return Subject("cpu_openmp", {})

    return declare


def test_every_operation_that_a_renderer_can_meet_is_tried():
    takes = ["wide_products", "joined_masks"]
    trials = [trial for lanes in (1, 4) for trial in linear.trials(lanes, sdk.Unsupported(), takes)]
    bodies = [stmt for trial in trials for stmt in trial.kernel.body]
    tried = {node.name for node in nodes(*expressions(bodies)) if isinstance(node, sdk.ir.Op)}
    assert OPS.keys() - ABBREVIATIONS.keys() - ON_HOST.keys() - tried == set()


def test_a_wrong_renderer_fails(monkeypatch):
    def render(self, *arguments, right=CRenderer.render):
        source = right(self, *arguments)
        return replace(source, text=source.text.replace(" <= ", " < "))

    monkeypatch.setattr(CRenderer, "render", render)
    with pytest.raises(AssertionError, match="le in on_i8"):
        Conformance().test_linear_form(Subject("cpu_openmp", {}))


def gammas(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = math.lgamma(x[i])
    return out


def test_what_is_unsupported_is_a_located_error(limited):
    limited(operations=("lgamma",))
    with pytest.raises(BuildError, match="the target `cpu_openmp` does not support the operation `lgamma`") as caught:
        kernelbuild.compile(gammas, "f64[:]")
    assert "math.lgamma(x[i])" in caught.value.at.text and caught.value.within == "gammas(f64[:])"


def test_the_suite_probes_each_limit_and_reports_it(limited):
    features = ("recursion", "allocation", "errors", "while")
    subject = limited(
        dtypes=("f16", "u8"), operations=("lgamma", "popcount", "clz", "mul_overflows"), features=features
    )
    Conformance().test_what_is_unsupported_is_refused(subject)
    with pytest.raises(pytest.skip.Exception, match="unsupported: the target `cpu_openmp` does not support raising"):
        Conformance().test_error(subject, "gather")
    with pytest.raises(AssertionError, match=r"mean nothing to kernelbuild: \['half'\]"):
        Conformance().test_what_is_unsupported_is_refused(limited(dtypes=("half",)))


@pytest.mark.parametrize(("required", "outcome"), [("llvm", pytest.skip), ("llvm,cpu_openmp", pytest.fail)])
def test_a_missing_toolchain_skips_unless_it_is_required(monkeypatch, required, outcome):
    monkeypatch.setenv("CC", "no-such-cc")
    monkeypatch.setenv("KERNELBUILD_REQUIRE", required)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="no-such-cc") as caught:
        require_target("cpu_openmp")
    assert caught.type is outcome.Exception


def test_operations_that_share_a_kernel_with_an_unsupported_one_are_still_tried(limited, monkeypatch):
    monkeypatch.setattr(operations, "GROUPS", {"int8": ("int8", lambda dtype: ["a.astype(np.float16)", "a + b"])})
    tried = []
    monkeypatch.setattr(suite, "_compare_exactly", lambda label, texts, *rest: tried.extend(texts))
    with pytest.raises(pytest.skip.Exception, match="does not support the type float16"):
        Conformance().test_operations(limited(dtypes=("f16",)), "int8")
    assert tried == ["a + b"]
