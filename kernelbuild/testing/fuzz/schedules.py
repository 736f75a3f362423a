"""Random schedules and caps. Each action is tentative, so the legality checks decide what is done."""

from __future__ import annotations

from dataclasses import fields, replace
from random import Random

from kernelbuild.core.caps import LEAST
from kernelbuild.core.pipeline import STAGES
from kernelbuild.core.schedule.language import FORMS
from kernelbuild.testing.fuzz.kernels import Kernel

_LOOPS = ("*", "*", "i*", "[jk]*", "*.[2468]", "*.[3579]", "*.tile", "?", "??")
_NUMBERS = {"TIMES": (2, 3, 4), "VECTORS": (1, 2, 4)}
_LENGTHS = (1, 2, 3, 5, 8, 16, 50)
_TUNABLE = {step.name: step for stage in STAGES for step in stage.passes if step.tunable}


def scheduled(kernel: Kernel) -> Kernel:
    random = Random(f"schedule {kernel.seed}")
    actions = []
    forms = [form.split() for form in FORMS.values() if "LOOP" in form]
    for verb, _, *slots in random.sample(forms, random.choice((0, 1, 2, 2, 3, 4))):
        numbers = (str(random.choice(_NUMBERS.get(slot, _LENGTHS))) for slot in slots)
        actions.append(" ".join(["try", verb, random.choice(_LOOPS), *numbers]))
    for name, step in _TUNABLE.items():
        if random.random() < 0.04:
            actions.append(f"skip {name}")
            continue
        # Small tiles and thresholds let small inputs reach the paths that large ones take.
        options = (field.name for field in fields(step) if type(getattr(step, field.name)) is int)
        sizes = [option for option in options if option not in ("budget", "reach", "period")]
        actions += [f"set {name} {size} {random.choice(_LENGTHS[:5])}" for size in sizes if random.random() < 0.4]
    return replace(kernel, schedule=tuple(actions))


def low_caps(seed: int) -> dict[str, int]:
    """A cap that is reached does harm only if later passes go on, so most kernels have just some of them lowered."""
    random = Random(f"caps {seed}")
    share, rises = random.choice(((1, (0,)), (1, (1, 2, 3, 8)), (0.5, (0, 1, 2, 4)), (0.15, (0, 1, 2))))
    caps = {name: least + random.choice(rises) for name, least in LEAST.items() if random.random() < share}
    if "guard_conditions" in caps:
        caps["guard_conditions_per_array"] = 0
    return caps
