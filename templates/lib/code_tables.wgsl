// What the 4-bit codes of bitsandbytes stand for, as parts of their block's largest size.

// Quantiles of the normal distribution.
fn nf4_level(code: u32) -> f32 {
  let odd = (code & 1u) != 0u;
  let below = select(vec4(-1.0, -0.52507305, -0.28444138, -0.091050036), vec4(-0.6961928, -0.39491749, -0.18477343, 0.0), odd);
  let above = select(vec4(0.0795803, 0.2461123, 0.44070983, 0.72295684), vec4(0.1609302, 0.33791524, 0.562617, 1.0), odd);
  return select(below, above, code >= 8u)[(code >> 1u) & 3u];
}

fn fp4_level(code: u32) -> f32 {
  let sizes = select(vec4(0.0, 0.0052083335, 0.6666667, 1.0), vec4(0.33333334, 0.5, 0.16666667, 0.25), (code & 4u) != 0u);
  return sizes[code & 3u] * select(1.0, -1.0, code >= 8u);
}
