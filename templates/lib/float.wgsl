// float32: special values, comparison and exact arithmetic.
//
// A shader compiler may assume that no NaN or infinity occurs, regroup sums, fuse or split a
// multiply-add, and divide approximately. So whatever must be exact is done on the bits.

// A constant expression may not be NaN or infinite, but the result of a call is not constant.
fn from_bits_f32(bits: u32) -> f32 { return bitcast<f32>(bits); }

fn nan_f32() -> f32 { return from_bits_f32(0x7fc00000u); }

fn infinity_f32() -> f32 { return from_bits_f32(0x7f800000u); }

fn zero_f32() -> f32 { return 0.0; }

fn one_f32() -> f32 { return 1.0; }

fn lowest_f32() -> f32 { return from_bits_f32(0xff800000u); }

fn highest_f32() -> f32 { return infinity_f32(); }

// The bits of |x|. They order as the values do, with NaN above infinity.
fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }

fn sign_bit(x: f32) -> u32 { return bitcast<u32>(x) & 0x80000000u; }

fn is_nan_f32(x: f32) -> bool { return magnitude_bits(x) > 0x7f800000u; }

fn is_inf_f32(x: f32) -> bool { return magnitude_bits(x) == 0x7f800000u; }

fn is_finite_f32(x: f32) -> bool { return magnitude_bits(x) < 0x7f800000u; }

// Neither zero, subnormal, infinite nor NaN.
fn is_normal_f32(x: f32) -> bool { return magnitude_bits(x) - 0x00800000u < 0x7f000000u; }

// Below zero, so neither -0 nor NaN.
fn is_negative_f32(x: f32) -> bool { return bitcast<u32>(x) - 0x80000001u < 0x7f800000u; }

fn either_is_nan(a: f32, b: f32) -> bool {
  return max(magnitude_bits(a), magnitude_bits(b)) > 0x7f800000u;
}

// `result`, unless `x` is NaN.
fn keep_nan(result: f32, x: f32) -> f32 { return select(result, x, is_nan_f32(x)); }

fn copy_sign_f32(x: f32, source: f32) -> f32 {
  return bitcast<f32>(magnitude_bits(x) | sign_bit(source));
}

// A finite, non-zero |x| as mantissa * 2^(exponent - 23), the mantissa in [2^23, 2^24).
fn split_float(x: f32) -> vec2<i32> {
  let bits = magnitude_bits(x);
  let subnormal = bits < 0x00800000u;
  let normal = select(bits, bitcast<u32>(f32(i32(bits))), subnormal);
  let exponent = i32(normal >> 23u) - select(127, 276, subnormal);
  return vec2(i32((normal & 0x007fffffu) | 0x00800000u), exponent);
}

// x * 2^power for x in [0.5, 2) and |power| < 250, with overflow and underflow.
fn scale_by_power_of_two(x: f32, power: i32) -> f32 {
  let half = power >> 1u;
  let partly = bitcast<f32>(bitcast<i32>(x) + (half << 23u));
  return partly * bitcast<f32>((power - half + 127) << 23u);
}

fn where_f32(a: f32, b: f32, condition: bool) -> f32 { return select(b, a, condition); }

// An integer that orders as x does, the same for both zeros.
fn order_key_f32(x: f32) -> i32 {
  let magnitude = i32(magnitude_bits(x));
  return select(magnitude, -magnitude, bitcast<i32>(x) < 0);
}

fn equal_f32(a: f32, b: f32) -> bool {
  return (order_key_f32(a) == order_key_f32(b)) & !is_nan_f32(a);
}

fn less_f32(a: f32, b: f32) -> bool {
  return (order_key_f32(a) < order_key_f32(b)) & !either_is_nan(a, b);
}

fn less_equal_f32(a: f32, b: f32) -> bool {
  return (order_key_f32(a) <= order_key_f32(b)) & !either_is_nan(a, b);
}

fn greater_f32(a: f32, b: f32) -> bool { return less_f32(b, a); }

fn greater_equal_f32(a: f32, b: f32) -> bool { return less_equal_f32(b, a); }

fn min_f32(a: f32, b: f32) -> f32 { return select(min(a, b), nan_f32(), either_is_nan(a, b)); }

fn max_f32(a: f32, b: f32) -> f32 { return select(max(a, b), nan_f32(), either_is_nan(a, b)); }

fn opaque_f32(x: f32, zero: u32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ zero); }

fn add_f32(a: f32, b: f32) -> f32 { return a + b; }

fn sub_f32(a: f32, b: f32) -> f32 { return a - b; }

fn mul_f32(a: f32, b: f32) -> f32 { return a * b; }

fn neg_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ 0x80000000u); }

fn abs_f32(x: f32) -> f32 { return bitcast<f32>(magnitude_bits(x)); }

fn sign_f32(x: f32) -> f32 {
  return keep_nan(select(copy_sign_f32(1.0, x), 0.0, magnitude_bits(x) == 0u), x);
}

fn floor_f32(x: f32) -> f32 { return floor(x); }

fn ceil_f32(x: f32) -> f32 { return ceil(x); }

// Halves go to the even neighbour.
fn round_f32(x: f32) -> f32 { return round(x); }

// Correctly rounded where operands and result are normal. The hardware's quotient of the
// mantissas is a few units off, so its remainder is small, and exact in wrapping integers.
fn div_f32(a: f32, b: f32) -> f32 {
  let bottom = (bitcast<i32>(b) & 0x007fffff) | 0x00800000;
  let mantissa = (bitcast<i32>(a) & 0x007fffff) | 0x00800000;
  let borrow = u32(mantissa < bottom);
  let top = mantissa << borrow;
  let inverse = 1.0 / f32(bottom);
  let estimate = i32(f32(top) * inverse * 8388608.0);
  let error = (top << 23u) - estimate * bottom;
  // The bias keeps this step from rounding up too far; the comparison below settles the rest.
  let step = i32(floor(f32(error) * inverse + 0.25));
  let quotient = estimate + step + i32(2 * (error - step * bottom) > bottom);
  let exponent = (magnitude_bits(a) >> 23u) - (magnitude_bits(b) >> 23u) + 126u - borrow;
  let exact = ((exponent << 23u) + u32(quotient)) | (sign_bit(a) ^ sign_bit(b));
  let ordinary = is_normal_f32(a) & is_normal_f32(b) & (exponent < 254u);
  if ordinary { return bitcast<f32>(exact); }
  // Hardware multiplies by a reciprocal, which is zero for a huge divisor.
  if is_inf_f32(a) & is_finite_f32(b) { return bitcast<f32>(bitcast<u32>(a) ^ sign_bit(b)); }
  // Hardware may take a subnormal operand for zero, so those are scaled up first.
  let small = vec2(magnitude_bits(a), magnitude_bits(b)) < vec2(0x00800000u);
  let scale = select(1.0, 0x1p-24f, small.x) * select(1.0, 0x1p24f, small.y);
  return select(a, lift_subnormal(a), small.x) / select(b, lift_subnormal(b), small.y) * scale;
}

// A subnormal number or zero, times 2^24.
fn lift_subnormal(x: f32) -> f32 {
  return bitcast<f32>(bitcast<u32>(f32(magnitude_bits(x)) * 0x1p-125f) | sign_bit(x));
}

fn reciprocal_f32(x: f32) -> f32 { return div_f32(1.0, x); }

// Correctly rounded, by way of an integer remainder as in division.
fn sqrt_f32(x: f32) -> f32 {
  let parts = split_float(x);
  let square = parts.x << u32(parts.y & 1);
  let scaled = f32(square) * 8388608.0;
  let inverse = inverseSqrt(scaled);
  let estimate = i32(scaled * inverse);
  let error = (square << 23u) - estimate * estimate;
  let near = estimate + i32(floor(f32(error) * inverse * 0.5 + 0.25));
  let root = near + i32((square << 23u) - near * near > near);
  let exact = bitcast<f32>((((parts.y >> 1u) + 126) << 23u) + root);
  let special = select(x, nan_f32(), is_negative_f32(x));
  return select(special, exact, bitcast<u32>(x) - 1u < 0x7f7fffffu);
}

// Good to two units in the last place.
fn rsqrt_f32(x: f32) -> f32 {
  if bitcast<u32>(x) - 0x00800000u < 0x7f000000u { return inverseSqrt(x); }
  if magnitude_bits(x) == 0u { return copy_sign_f32(infinity_f32(), x); }
  if is_negative_f32(x) | is_nan_f32(x) { return nan_f32(); }
  if is_inf_f32(x) { return 0.0; }
  // A subnormal is its bits times 2^-149.
  return inverseSqrt(f32(2 * bitcast<i32>(x))) * 0x1p75f;
}

// The exact remainder, with the sign of the dividend.
fn fmod_f32(a: f32, b: f32) -> f32 {
  if !is_finite_f32(a) | is_nan_f32(b) | (magnitude_bits(b) == 0u) { return nan_f32(); }
  if magnitude_bits(a) < magnitude_bits(b) { return a; }
  let top = split_float(a);
  let bottom = split_float(b);
  var rest = u32(top.x) % u32(bottom.x);
  for (var gap = top.y - bottom.y; gap > 0; gap -= 8) {
    rest = (rest << u32(min(gap, 8))) % u32(bottom.x);
  }
  let parts = split_float(f32(rest));
  let exponent = parts.y + bottom.y + 103;
  let bits = (u32(max(exponent, 0)) << 23u) + (u32(parts.x) >> u32(max(-exponent, 0)));
  return bitcast<f32>(select(bits, 0u, rest == 0u) | sign_bit(a));
}

// The remainder with the sign of the divisor.
fn mod_f32(a: f32, b: f32) -> f32 {
  let rest = fmod_f32(a, b);
  if magnitude_bits(rest) == 0u { return copy_sign_f32(0.0, b); }
  return select(rest, rest + b, sign_bit(rest) != sign_bit(b));
}
