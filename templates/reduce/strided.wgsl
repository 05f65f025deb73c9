{# Runs its body on each of a thread's share of `count` items: `value`, read by `read % "index"`,
   at `item`. One workgroup waits on memory, so several reads start before the first is used.
   Import it with context. #}
{% macro each_item(count, read) %}
  for (var start = thread; start < {{ count }}; start += {{ 4 * threads }}u) {
{% for i in range(4) %}
    let value{{ i }} = {{ read % ("min(start + %du, %s - 1u)" % (i * threads, count)) }};
{% endfor %}
    let values = array(value0, value1, value2, value3);
    for (var i = 0u; i < 4u; i++) {
      let item = start + i * {{ threads }}u;
      let value = values[i];
      if item < {{ count }} { {{ caller() | trim }} }
    }
  }
{% endmacro %}
