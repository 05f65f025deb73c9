"""Compiles templates to quicker Python than Jinja's own. No function is given the context."""

from __future__ import annotations

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame


class PlainGenerator(CodeGenerator):
    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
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
