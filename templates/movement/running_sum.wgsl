{% extends "base/per_element.wgsl" %}
{# `start`, with `delta` added again and again and each sum rounded. Between two powers of two, every
   sum after the first moves by as many units of the last place, so those are taken in one leap. #}
{% block element %}
  let delta = {{ delta.at() }};
  var sum = {{ start.at() }};
  var left = at[0];
  // How many sums in a row have had one sign and exponent.
  var alike = 0u;
  while left > 0u {
    let before = bitcast<u32>(sum);
    sum = opaque_f32(sum + delta, {{ zero }});
    left--;
    let bits = bitcast<u32>(sum);
    if bits == before { break; }
    alike = select(0u, alike + 1u, (bits >> 23u) == (before >> 23u));
    if alike < 2u { continue; }
    let units = bits - before;
    let mantissa = bits & 0x007fffffu;
    let room = select(max(mantissa, 1u) - 1u, 0x007fffffu - mantissa, bits > before);
    let leap = min(left, room / u32(abs(i32(units))));
    sum = bitcast<f32>(bits + leap * units);
    left -= leap;
  }
  return sum;
{% endblock %}
