"""The build runs `kernels`, and compiles what it yields."""

from equations import DIRECTIONS, OPPOSITE, diffuse, stream_and_collide

from kernelbuild.stencil import Assignment, Field, create_kernel, lookup


def kernels():
    src, dst = (Field(name, 3, (19,), layout="f") for name in ("src", "dst"))
    strict_layout = {"vectorize": {"assume_inner_stride_one": True}}
    yield create_kernel(stream_and_collide(src, dst), function_name="step", cpu=strict_layout)

    # Each link is a fluid cell and a direction in which there is a wall. What would leave that way comes back.
    links = Field("links", 1, (4,), dtype="int32")
    way = links(3)
    wall = [lookup(column, way) for column in zip(*DIRECTIONS, strict=True)]
    bounce = Assignment(src[wall](lookup(OPPOSITE, way)), src(way))
    yield create_kernel(
        bounce, function_name="walls", index_field=links, skip_independence_check=True, cpu=strict_layout
    )

    yield create_kernel(diffuse(Field("old", 3), Field("new", 3)), function_name="heat")
