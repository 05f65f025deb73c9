"""Jinja without what our templates never need, since a first run waits for it."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame


class PlainGenerator(CodeGenerator):
    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        """Jinja's own asks each function whether it wants the context."""
        self.visit(node.node, frame)
        self.write("(*()")  # Each argument comes with a comma before it.
        self.signature(node, frame, {"caller": "caller"} if forward_caller else None)
        self.write(")")

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        """One string for each run of text and expressions: every piece passes through each heir."""
        values = [x for x in node.nodes if not isinstance(x, nodes.TemplateData)]
        if values and len(node.nodes) > 1:
            text = "".join(
                x.data.replace("%", "%%") if isinstance(x, nodes.TemplateData) else "%s"
                for x in node.nodes
            )
            joined = nodes.Mod(nodes.Const(text), nodes.Tuple(values, "load"))
            node = nodes.Output([joined], lineno=node.lineno)
            node.set_lineno(node.lineno).set_environment(self.environment)
        super().visit_Output(node, frame)


class Environment(jinja2.Environment):
    code_generator_class = PlainGenerator

    def make_globals(self, _: Any) -> MutableMapping[str, Any]:
        return self.globals  # Jinja's own is a ChainMap, which every render copies slowly.
