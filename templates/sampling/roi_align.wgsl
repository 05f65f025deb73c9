{% extends "base/per_element.wgsl" %}
{# Pools bilinear samples on a regular grid within one bin of a region. Vectors are (x, y). #}
{% block element %}
  let image = u32(i64_to_index({{ images.at("at[0]") }}));
  if image >= {{ x.extent(0) }} {
    {{ no_such_image }};
    return 0.0;
  }
  let extents = vec2({{ x.extent(3) }}, {{ x.extent(2) }});
  // The count of samples is a step of these, so each is rounded by itself.
{% for name in ("start", "end") %}
{% set x, y = rois.at("at[0]", "%du" % (2 * loop.index0)), rois.at("at[0]", "%du" % (2 * loop.index0 + 1)) %}
  var {{ name }} = vec2(opaque_f32({{ x }} * {{ scale }}, {{ zero }}), opaque_f32({{ y }} * {{ scale }}, {{ zero }}));
{% if half_pixel %}
  {{ name }} = vec2(opaque_f32({{ name }}.x - 0.5, {{ zero }}), opaque_f32({{ name }}.y - 0.5, {{ zero }}));
{% endif %}
{% endfor %}
  let size = {{ "end - start" if half_pixel else "max(end - start, vec2(1.0))" }};
  if any(extents == vec2(0u)) || !is_finite_f32(size.x + size.y) { return 0.0; }
  let bin = vec2(div_f32(size.x, f32({{ out.extent(3) }})), div_f32(size.y, f32({{ out.extent(2) }})));
  let corner = start + vec2(f32(at[3]), f32(at[2])) * bin;
  let counts = select(max(ceil(bin), vec2(0.0)), vec2(f32({{ sampling_ratio }})), {{ sampling_ratio }} > 0u);

  // Samples far outside the image are zeros. Skipping them bounds the work for a huge region.
  let spacing = bin / max(counts, vec2(1.0));
  let sparse = spacing > vec2(0.25);
  let first = select(vec2(0.0), clamp(floor((-2.0 - corner) / spacing), vec2(0.0), counts), sparse);
  let stop = select(counts, clamp(ceil((vec2<f32>(extents) + 1.0 - corner) / spacing), first, counts), sparse);
  let steps = vec2<u32>(min(stop - first, vec2<f32>(4u * extents + 16u + {{ sampling_ratio }})));
  var result = {{ "0.0" if average else "select(0.0, lowest_f32(), all(stop - first == counts) && all(steps > vec2(0u)))" }};
  for (var row = 0u; row < steps.y; row++) {
    for (var column = 0u; column < steps.x; column++) {
      let along = (first + vec2(f32(column), f32(row)) + 0.5) * bin;
      let point = corner + vec2(div_f32(along.x, counts.x), div_f32(along.y, counts.y));
      var terms = vec4(0.0);
      if all(point >= vec2(-1.0)) && all(point <= vec2<f32>(extents)) {
        let inside = clamp(point, vec2(0.0), vec2<f32>(extents - 1u));
        let low = min(vec2<u32>(inside), extents - 1u);
        let high = min(low + 1u, extents - 1u);
        let far = inside - vec2<f32>(low);
        let near = 1.0 - far;
        terms = vec4(near.x * near.y, far.x * near.y, near.x * far.y, far.x * far.y) * vec4(
{% for y in ("low.y", "high.y") %}
          {{ x.at("image", "at[1]", y, "low.x") }}, {{ x.at("image", "at[1]", y, "high.x") }},
{% endfor %}
        );
      }
{% if average %}
      result += terms.x + terms.y + terms.z + terms.w;
{% else %}
      // onnx's reference and onnxruntime both take the largest term, not the largest sample.
      result = max(result, max(max(terms.x, terms.y), max(terms.z, terms.w)));
{% endif %}
    }
  }
  return {{ "div_f32(result, max(counts.x * counts.y, 1.0))" if average else "result" }};
{% endblock %}
