// float32: circular functions. WGSL promises its own to 11 bits only, and only up to pi.
// The polynomials are minimax fits over the ranges that their comments give.

// The sine and cosine of quadrant * pi / 2 + angle, for |angle| <= pi / 4.
fn sin_cos_in_quadrant(angle: f32, quadrant: u32) -> vec2<f32> {
  let z = angle * angle;
  let sine = angle + angle * z * ((-0.00019515656 * z + 0.008332167) * z - 0.16666655);
  let cosine = 1.0 + z * (((2.443661e-5 * z - 0.0013887353) * z + 0.041666646) * z - 0.5);
  let turned = select(vec2(sine, cosine), vec2(cosine, -sine), (quadrant & 1u) != 0u);
  return select(turned, -turned, (quadrant & 2u) != 0u);
}

// The fractional part of |x| / (2 pi) in 64 bits, for |x| >= 1/2. It is the mantissa times
// the 96 binary digits of 1 / (2 pi) that the exponent selects: earlier ones give whole turns.
fn fraction_of_turn(x: f32) -> vec2<u32> {
  let position = (magnitude_bits(x) >> 23u) - 118u;
  var words = vec4(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u);
  words = select(words, vec4(words.yzw, 0x7d4d3770u), position >= 32u);
  words = select(words, vec4(words.yzw, 0x36d8a566u), position >= 64u);
  words = select(words, vec4(words.yzw, 0x4f10e410u), position >= 96u);
  words = select(words, vec4(words.yzw, 0x7f9458eau), position >= 128u);
  let shift = vec3(position & 31u);
  let digits = (words.xyz << shift) | ((words.yzw >> vec3(1u)) >> (vec3(31u) - shift));
  let mantissa = (bitcast<u32>(x) & 0x007fffffu) | 0x00800000u;
  let outer = vec2(wide_product(mantissa, digits.z).y, mantissa * digits.x);
  return add_u64(outer, wide_product(mantissa, digits.y));
}

// The sine and cosine of any float32, as accurate at 1e38 as at 1.
fn sin_cos_f32(x: f32) -> vec2<f32> {
  let turn = fraction_of_turn(x);
  let quadrant = (turn.y + 0x20000000u) >> 30u;
  let offset = vec2(turn.x, turn.y - (quadrant << 30u));
  let distance = abs_i64(offset);
  let size = (f32(distance.y) + f32(distance.x) * 0x1p-32f) * 1.4629180792671596e-9;
  let reduced = select(size, -size, is_negative_i64(offset));
  let small = magnitude_bits(x) < 0x3f490fdbu;
  let both = sin_cos_in_quadrant(select(reduced, abs(x), small), select(quadrant, 0u, small));
  let sine = bitcast<f32>(bitcast<u32>(both.x) ^ sign_bit(x));
  return select(vec2(nan_f32()), vec2(sine, both.y), is_finite_f32(x));
}

// The sine and cosine of 2 pi * step / steps, reduced exactly. `steps` is below 2^29.
fn sin_cos_of_turn(step: u32, steps: u32) -> vec2<f32> {
  let quarters = 4u * (step % steps);
  let quadrant = (quarters + steps / 2u) / steps;
  let rest = f32(i32(quarters - quadrant * steps)) / f32(steps);
  return sin_cos_in_quadrant(rest * 1.5707964, quadrant);
}

fn sin_f32(x: f32) -> f32 { return sin_cos_f32(x).x; }

fn cos_f32(x: f32) -> f32 { return sin_cos_f32(x).y; }

fn tan_f32(x: f32) -> f32 {
  let both = sin_cos_f32(x);
  return both.x / both.y;
}

// For |x| <= 1/2.
fn asin_near_zero(x: f32) -> f32 {
  let z = x * x;
  let series = ((0.042218547 * z + 0.024147611) * z + 0.045477096) * z + 0.074952416;
  return x + x * z * (series * z + 0.16666754);
}

// For 1/2 <= x <= 1, and NaN above.
fn acos_near_one(x: f32) -> f32 { return 2.0 * asin_near_zero(sqrt_f32((1.0 - x) * 0.5)); }

fn asin_f32(x: f32) -> f32 {
  let far = copy_sign_f32(1.5707964 - acos_near_one(abs(x)), x);
  return select(far, asin_near_zero(x), less_f32(abs_f32(x), 0.5));
}

fn acos_f32(x: f32) -> f32 {
  let angle = acos_near_one(abs(x));
  let far = select(angle, 3.1415927 - angle, is_negative_f32(x));
  return select(far, 1.5707964 - asin_near_zero(x), less_f32(abs_f32(x), 0.5));
}

// For |x| <= 1.
fn atan_near_zero(x: f32) -> f32 {
  let z = x * x;
  let high = ((0.0029745433 * z - 0.016580997) * z + 0.04355324) * z - 0.07580553;
  let series = (((high * z + 0.10678929) * z - 0.14214206) * z + 0.19994137) * z - 0.33333167;
  return x + x * z * series;
}

fn atan_f32(x: f32) -> f32 {
  let steep = less_f32(1.0, abs_f32(x));
  let angle = atan_near_zero(select(abs(x), 1.0 / min(abs(x), 1e30), steep));
  return keep_nan(copy_sign_f32(select(angle, 1.5707964 - angle, steep), x), x);
}
