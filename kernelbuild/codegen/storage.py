"""Where the buffers of one kernel or routine live: on the stack, in scratch memory, or in memory that is counted."""

from __future__ import annotations

from kernelbuild.core import ir
from kernelbuild.core.analysis.owners import borrowers, counted
from kernelbuild.core.caps import CAPS


class Storage:
    """Made once for each function that a renderer prints, since it keeps count of that function's stack."""

    def __init__(self, function: ir.Kernel | ir.Routine) -> None:
        self.counted = counted(function.body)
        """The buffers whose memory may outlive their block, and so needs a `kb_owner`."""
        self.borrowers = borrowers(function.body)
        """The views and pointers that need no hold of their own, as their source keeps its hold."""
        if isinstance(function, ir.Kernel):
            self._stack_left = CAPS.stack_bytes
        else:
            self._stack_left = 0 if function.may_recurse else CAPS.stack_array_bytes

    def reserve_stack(self, size: int) -> bool:
        """Whether an array of so many bytes may go on the stack. If so, that much less is left for the next."""
        if size > min(CAPS.stack_array_bytes, self._stack_left):
            return False
        self._stack_left -= size
        return True
