{% extends "quant/value_range.wgsl" %}
{# Every workgroup works out the whole range, from `x` itself or from the `ranges` of its slices,
   and then quantises its own share. That needs no dispatch in between. #}
{% block body %}
{% if ranges is none %}
  let own = range_of_words(thread, {{ threads }}u);
{% else %}
  var own = vec2<f32>();
  for (var slice = thread; slice < {{ ranges.extent(0) }}; slice += {{ threads }}u) {
    own = max(own, vec2({{ ranges.at("slice", "0u") }}, {{ ranges.at("slice", "1u") }}));
  }
{% endif %}
  let range = range_of_workgroup(own, thread);
  let width = range.x + range.y;
  let scale = select(div_f32(width, 255.0), 1.0, width == 0.0);
  let zero = saturate_uint8(round(div_f32(range.x, scale)));
  if group == 0u && thread < 2u {
    {{ found.write("thread", "select(bitcast<u32>(scale), zero, thread == 1u)") }};
  }
  for (var word = group * {{ threads }}u + thread; word < {{ words }}; word += u.groups * {{ threads }}u) {
    let quad = quad_at(word);
    var packed = 0u;
    for (var i = 0u; i < 4u; i++) {
      packed |= saturate_uint8(round(div_f32(quad[i], scale)) + f32(zero)) << (8u * i);
    }
    {{ codes.write("word", "packed") }};
  }
{% endblock %}
