{% extends "base/per_thread.wgsl" %}
{# A thread rounds 32 values to signed bytes. Of each eight, the even ones go in one word and the
   odd ones in the next, which is how 4-bit codes come apart. #}
{% block work %}
  let row = index % {{ steps.extent(1) }};
  let block = index / {{ steps.extent(1) }};
  var bits = vec4<u32>();
{% for i in range(8) %}
  let x{{ i }} = {{ x.at("0u", "row", "block * 32u + %du" % (4 * i)) }};
  bits = max(bits, bitcast<vec4<u32>>(x{{ i }}) & vec4(0x7fffffffu));
{% endfor %}
  // Compared as bits, a NaN is the largest. It reaches the results through the scale.
  let peak = bitcast<f32>(max(max(bits.x, bits.y), max(bits.z, bits.w)));
  let inverse = select(0.0, 1.0 / peak, peak > 0x1p-126f);
{% for half in range(2) %}
  let codes{{ half }} = vec4(
{% for i in (4 * half, 4 * half + 2) %}
    pack4x8snorm(vec4(x{{ i }}.xz, x{{ i + 1 }}.xz) * inverse),
    pack4x8snorm(vec4(x{{ i }}.yw, x{{ i + 1 }}.yw) * inverse),
{% endfor %}
  );
  {{ codes.write("block * 2u + %du" % half, "row * 4u", "codes%d" % half) }};
{% endfor %}
  {{ steps.write("block", "row", "peak * (1.0 / 127.0)") }};
{% endblock %}
