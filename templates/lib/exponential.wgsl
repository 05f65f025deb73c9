// float32: exponentials, logarithms, powers and hyperbolic functions.
// The polynomials are minimax fits over the ranges that their comments give.

// e^x - 1 for |x| <= 0.36.
fn expm1_near_zero(x: f32) -> f32 {
  let series = (((0.0013950991 * x + 0.008369208) * x + 0.041666217) * x + 0.16666523) * x + 0.5;
  return x + x * x * series;
}

// e^x * 2^power. The built-in loses two units in the last place for each unit of x.
fn scaled_exp(x: f32, power: i32) -> f32 {
  let bounded = clamp(x, -110.0, 110.0);
  let whole = round(bounded * 1.442695);
  // ln 2 in two parts, of which the first is short enough to multiply exactly.
  let rest = fma(whole, 2.1219444e-4, fma(whole, -0.693359375, bounded));
  return keep_nan(scale_by_power_of_two(1.0 + expm1_near_zero(rest), i32(whole) + power), x);
}

fn exp_f32(x: f32) -> f32 { return scaled_exp(x, 0); }

// e^x for x <= 0, minus infinity included, in about three instructions: for softmax and the
// like, where the error is small beside the largest term. A NaN may come out as a number.
fn exp_nonpositive_f32(x: f32) -> f32 { return exp2(max(x * 1.442695, -160.0)); }

// `result`, unless |x| < 2^-25. Arithmetic would lose a subnormal, or the sign of a zero.
fn keep_tiny(result: f32, x: f32) -> f32 {
  return select(result, x, magnitude_bits(x) < 0x33000000u);
}

fn expm1_f32(x: f32) -> f32 {
  return keep_tiny(select(exp_f32(x) - 1.0, expm1_near_zero(x), less_f32(abs_f32(x), 0.36)), x);
}

// ln(1 + x) for 1 + x between the square roots of 1/2 and 2.
fn log1p_near_zero(x: f32) -> f32 {
  let s = x / (2.0 + x);
  let z = s * s;
  return x - s * (x - z * ((0.298746 * z + 0.39977443) * z + 0.66666776));
}

// ln |x| as (n, rest), standing for n ln 2 + rest, with |rest| <= ln(2) / 2.
fn log_parts(x: f32) -> vec2<f32> {
  let parts = split_float(x);
  let upper = parts.x > 0x00b504f3;
  let excess = select(2 * parts.x, parts.x, upper) - 0x01000000;
  return vec2(f32(parts.y + i32(upper)), log1p_near_zero(f32(excess) * 0x1p-24f));
}

// The built-in has only an absolute error bound near 1.
fn log_f32(x: f32) -> f32 {
  let parts = log_parts(x);
  let invalid = select(x, nan_f32(), is_negative_f32(x));
  let special = select(invalid, lowest_f32(), magnitude_bits(x) == 0u);
  return select(special, parts.x * 0.6931472 + parts.y, bitcast<u32>(x) - 1u < 0x7f7fffffu);
}

fn log1p_f32(x: f32) -> f32 {
  return keep_tiny(select(log_f32(1.0 + x), log1p_near_zero(x), less_f32(abs_f32(x), 0.29)), x);
}

// x^y for finite, positive x and finite y.
fn pow_of_positive(x: f32, y: f32) -> f32 {
  let parts = log_parts(x);
  let fraction = parts.y * 1.442695;
  let bounded = clamp(y, -1e12, 1e12);
  let rough = bounded * (parts.x + fraction);
  if abs(rough) > 200.0 { return select(0.0, infinity_f32(), rough > 0.0); }
  // Each half of y times x's exponent is exact, so taking the whole part away loses nothing.
  let high = bitcast<f32>(bitcast<u32>(bounded) & 0xfffff000u);
  let whole = round(rough);
  let rest = fma(bounded, fraction, fma(bounded - high, parts.x, fma(high, parts.x, -whole)));
  return scale_by_power_of_two(1.0 + expm1_near_zero(rest * 0.6931472), i32(whole));
}

// x^y for x >= 0 and y other than zero. Small whole and half exponents are done by
// multiplication, so that the result is exact whenever float32 can hold it.
fn pow_of_magnitude(x: f32, y: f32) -> f32 {
  if (magnitude_bits(x) == 0u) | is_inf_f32(x) | is_inf_f32(y) {
    return select(0.0, infinity_f32(), less_f32(1.0, x) != is_negative_f32(y));
  }
  let halves = abs(y) * 2.0;
  if (halves >= 1.0) & (halves < 32.0) & (halves == floor(halves)) {
    let count = u32(halves);
    let square = x * x;
    let fourth = square * square;
    let factors = vec4(x, square, fourth, fourth * fourth);
    let used = select(vec4(1.0), factors, (vec4(count) & vec4(2u, 4u, 8u, 16u)) != vec4(0u));
    let power = used.x * used.y * used.z * used.w * select(1.0, sqrt_f32(x), (count & 1u) != 0u);
    if is_normal_f32(power) { return select(power, reciprocal_f32(power), y < 0.0); }
  }
  return pow_of_positive(x, y);
}

// As in C, which allows a negative base when the exponent is whole.
fn pow_f32(x: f32, y: f32) -> f32 {
  if (magnitude_bits(y) == 0u) | (bitcast<u32>(x) == 0x3f800000u) { return 1.0; }
  if either_is_nan(x, y) { return nan_f32(); }
  let huge = magnitude_bits(y) >= 0x4b800000u;
  let whole = huge | (is_normal_f32(y) & (y == floor(y)));
  if is_negative_f32(x) & is_finite_f32(x) & !whole { return nan_f32(); }
  let odd = whole & !huge & ((i32(y) & 1) != 0);
  let power = select(pow_of_magnitude(abs_f32(x), y), 1.0, magnitude_bits(x) == 0x3f800000u);
  return select(power, copy_sign_f32(power, x), odd);
}

// x^0.5, which differs from the square root at -0 and minus infinity.
fn half_power_f32(x: f32) -> f32 {
  return select(abs_f32(sqrt_f32(x)), infinity_f32(), is_inf_f32(x));
}

fn sinh_f32(x: f32) -> f32 {
  let size = abs_f32(x);
  if less_f32(size, 9.0) {
    let grown = expm1_f32(size);
    return copy_sign_f32(0.5 * (grown + grown / (grown + 1.0)), x);
  }
  return copy_sign_f32(scaled_exp(size, -1), x);
}

fn cosh_f32(x: f32) -> f32 {
  let half = scaled_exp(abs_f32(x), -1);
  return select(half, half + 0.25 / half, less_f32(half, 1e6));
}

// The polynomial covers |x| < 0.55.
fn tanh_f32(x: f32) -> f32 {
  let z = x * x;
  let near = x + x * z * (((0.016458744 * z - 0.052684136) * z + 0.13320942) * z - 0.3333296);
  let decay = exp_nonpositive_f32(-2.0 * abs(x));
  let far = copy_sign_f32(1.0 - 2.0 * decay / (1.0 + decay), x);
  return keep_nan(select(far, near, abs(x) < 0.55), x);
}

fn asinh_f32(x: f32) -> f32 {
  let size = abs_f32(x);
  if less_f32(size, 4096.0) {
    return copy_sign_f32(log1p_f32(size + x * x / (1.0 + sqrt(1.0 + x * x))), x);
  }
  return copy_sign_f32(log_f32(size) + 0.6931472, x);
}

fn acosh_f32(x: f32) -> f32 {
  if !less_equal_f32(1.0, x) { return nan_f32(); }
  if less_f32(x, 4096.0) {
    let excess = x - 1.0;
    return log1p_f32(excess + sqrt_f32(excess * (x + 1.0)));
  }
  return log_f32(x) + 0.6931472;
}

fn atanh_f32(x: f32) -> f32 {
  let size = abs_f32(x);
  if less_f32(size, 1.0) { return copy_sign_f32(0.5 * log1p_f32(2.0 * size / (1.0 - size)), x); }
  return select(nan_f32(), copy_sign_f32(infinity_f32(), x), equal_f32(size, 1.0));
}
