"""A pass lies where its name and its stage say."""

from kernelbuild.core.pipeline import STAGES, TIDY


def test_each_pass_has_a_file_of_its_name_in_the_folder_of_its_first_stage():
    expected = {}
    for stage in STAGES:
        for step in stage.passes:
            folder = "tidy" if step in TIDY else stage.name
            expected.setdefault(type(step), f"kernelbuild.core.passes.{folder}.{step.name.replace('-', '_')}")
    assert {kind: kind.__module__ for kind in expected} == expected
