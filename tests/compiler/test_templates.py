"""Our compilation of templates means what Jinja's own does."""

import jinja2
import pytest

from onnxide.codegen.wgsl_library import environment


@pytest.mark.parametrize(
    "source",
    [
        "i % {{ n }}u + 100%s {{ pair }}%",
        "{{ pair }}{{ none }}",
        "{{ 1 + 2 }} and {{ '%d' % n }}",
        "{{ dict(a=n, **{'b': 2}).b }} {{ max(*pair) }} {{ 'a b'.split() }} {{ dict(if=1) }}",
        "{% macro twice(x=1) %}{{ caller(x) }}%{{ caller(n) }}{% endmacro %}"
        "{% for i in pair %}{% call(y) twice(x=i) %}<{{ y }} {{ loop.index }}>{% endcall %}"
        "{% endfor %}",
    ],
)
def test_a_template_renders_as_in_plain_jinja(source):
    values = {"n": 3, "pair": (4, 5), "max": max}
    expected = jinja2.Template(source).render(values)
    assert environment().from_string(source).render(values) == expected


def test_a_missing_parameter_is_named():
    with pytest.raises(jinja2.UndefinedError, match="'absent' is undefined"):
        environment().from_string("a {{ absent }} b").render()
