// Arithmetic on float64 in integers, rounded to nearest even as IEEE 754 has it, with subnormals.

fn nan_f64() -> vec2<u32> { return vec2(0u, 0x7ff80000u); }

fn is_finite_f64(x: vec2<u32>) -> bool { return (x.y & 0x7ff00000u) != 0x7ff00000u; }

fn is_zero_f64(x: vec2<u32>) -> bool { return (x.x | (x.y << 1u)) == 0u; }

fn copy_sign_f64(x: vec2<u32>, source: vec2<u32>) -> vec2<u32> {
  return vec2(x.x, (x.y & 0x7fffffffu) | (source.y & 0x80000000u));
}

// The mantissa of a finite x in `xy`, its top bit at 52 unless x is zero, and a biased exponent.
fn split_f64(x: vec2<u32>) -> vec3<u32> {
  let exponent = (x.y >> 20u) & 0x7ffu;
  let mantissa = vec2(x.x, (x.y & 0xfffffu) | (min(exponent, 1u) << 20u));
  let zeros = leading_zeros_u64(mantissa) - 11u;
  return vec3(shift_left_u64(mantissa, vec2(zeros, 0u)), max(exponent, 1u) - zeros);
}

// x / 2^count, with the last bit set if any that was dropped is.
fn shift_right_sticky(x: vec2<u32>, count: u32) -> vec2<u32> {
  let kept = shift_right_u64(x, vec2(count, 0u));
  return kept | vec2(u32(any(shift_left_u64(kept, vec2(count, 0u)) != x)), 0u);
}

// The double nearest to mantissa * 2^(exponent - 1023 - 62), with the sign in the top of `high`.
fn join_f64(high: u32, exponent: i32, mantissa: vec2<u32>) -> vec2<u32> {
  let zeros = leading_zeros_u64(mantissa);
  let scale = exponent + 1 - i32(zeros);
  let top = shift_left_u64(mantissa, vec2(zeros, 0u));
  // Two bits are left beyond the last: the half, and whether there is more.
  let wide = shift_right_sticky(top, u32(9 + clamp(1 - scale, 0, 64)));
  let rounded = shift_right_u64(add_u64(wide, vec2(1u + ((wide.x >> 2u) & 1u), 0u)), vec2(2u, 0u));
  let bits = rounded + vec2(0u, u32(clamp(scale, 1, 2047) - 1) << 20u);
  let size = select(min_u64(bits, highest_f64()), vec2(0u), zeros == 64u);
  return size | vec2(0u, high & 0x80000000u);
}

fn add_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let swap = less_u64(abs_f64(a), abs_f64(b));
  let large = select(a, b, swap);
  let small = select(b, a, swap);
  let opposed = i32(a.y ^ b.y) < 0;
  if !is_finite_f64(large) { return select(large, nan_f64(), opposed & is_inf_f64(small)); }
  let first = split_f64(large);
  let second = split_f64(small);
  let head = shift_left_u64(first.xy, vec2(10u, 0u));
  let tail = shift_right_sticky(shift_left_u64(second.xy, vec2(10u, 0u)), first.z - second.z);
  let total = add_u64(head, select(tail, neg_u64(tail), opposed));
  return join_f64(select(large.y, a.y & b.y, all(total == vec2(0u))), i32(first.z), total);
}

fn sub_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return add_f64(a, neg_f64(b)); }

fn mul_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  if !is_finite_f64(a) | !is_finite_f64(b) {
    let undefined = is_nan_f64(a) | is_nan_f64(b) | is_zero_f64(a) | is_zero_f64(b);
    return select(copy_sign_f64(highest_f64(), a ^ b), nan_f64(), undefined);
  }
  let first = split_f64(a);
  let second = split_f64(b);
  let low = wide_product(first.x, second.x);
  let across = add_u64(wide_product(first.x, second.y), wide_product(first.y, second.x));
  let middle = add_u64(across, vec2(low.y, 0u));
  let high = add_u64(wide_product(first.y, second.y), vec2(middle.y, 0u));
  // The top 64 of the 106 bits.
  let dropped = u32((low.x | (middle.x & 0x3ffu)) != 0u);
  let top = shift_left_u64(high, vec2(22u, 0u)) | vec2((middle.x >> 10u) | dropped, 0u);
  return join_f64(a.y ^ b.y, i32(first.z + second.z) - 1023, top);
}

fn div_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let large = !is_finite_f64(a) | is_zero_f64(b);
  let small = !is_finite_f64(b) | is_zero_f64(a);
  if large | small {
    let limit = copy_sign_f64(select(vec2(0u), highest_f64(), large), a ^ b);
    return select(limit, nan_f64(), (large & small) | is_nan_f64(a) | is_nan_f64(b));
  }
  let first = split_f64(a);
  let second = split_f64(b);
  var rest = first.xy;
  var quotient = vec2(0u);
  while quotient.y < 1u << 24u {
    let fits = !less_u64(rest, second.xy);
    rest = select(rest, sub_u64(rest, second.xy), fits);
    rest = add_u64(rest, rest);
    quotient = add_u64(quotient, quotient) | vec2(u32(fits), 0u);
  }
  let exponent = i32(first.z - second.z) + 1029 - i32(less_u64(first.xy, second.xy));
  return join_f64(a.y ^ b.y, exponent, quotient | vec2(u32(any(rest != vec2(0u))), 0u));
}

fn reciprocal_f64(x: vec2<u32>) -> vec2<u32> { return div_f64(one_f64(), x); }

// Digit by digit: each turn brings down two bits of x, and finds one of the root.
fn sqrt_f64(x: vec2<u32>) -> vec2<u32> {
  if is_zero_f64(x) { return x; }
  if is_negative_i64(x) { return nan_f64(); }
  if !is_finite_f64(x) { return x; }
  let parts = split_f64(x);
  let exponent = i32(parts.z) - 1023;
  var digits = shift_left_u64(parts.xy, vec2(10u + u32(exponent & 1), 0u));
  var root = vec2(0u);
  var rest = vec2(0u);
  while root.y < 1u << 24u {
    rest = shift_left_u64(rest, vec2(2u, 0u)) | vec2(digits.y >> 30u, 0u);
    digits = shift_left_u64(digits, vec2(2u, 0u));
    let trial = shift_left_u64(root, vec2(2u, 0u)) | one_u64();
    let fits = !less_u64(rest, trial);
    rest = select(rest, sub_u64(rest, trial), fits);
    root = add_u64(root, root) | vec2(u32(fits), 0u);
  }
  return join_f64(0u, (exponent >> 1u) + 1029, root | vec2(u32(any(rest != vec2(0u))), 0u));
}

fn half_power_f64(x: vec2<u32>) -> vec2<u32> {
  return abs_f64(select(sqrt_f64(x), x, is_inf_f64(x)));
}

fn fmod_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  if !is_finite_f64(a) | is_nan_f64(b) | is_zero_f64(b) { return nan_f64(); }
  if less_u64(abs_f64(a), abs_f64(b)) { return a; }
  let first = split_f64(a);
  let second = split_f64(b);
  var rest = first.xy;
  for (var gap = i32(first.z - second.z); gap >= 0; gap--) {
    rest = select(sub_u64(rest, second.xy), rest, less_u64(rest, second.xy));
    rest = add_u64(rest, rest);
  }
  return join_f64(a.y, i32(second.z) + 9, rest);
}

fn mod_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let rest = fmod_f64(a, b);
  let turned = select(rest, add_f64(rest, b), is_negative_i64(rest ^ b));
  return select(turned, copy_sign_f64(rest, b), is_zero_f64(rest));
}

// x as a whole number: `away` rounds its size up, `nearest` to the nearest even, and neither down.
fn whole_f64(x: vec2<u32>, away: bool, nearest: bool) -> vec2<u32> {
  let exponent = i32((x.y >> 20u) & 0x7ffu) - 1023;
  if exponent >= 52 { return x; }
  if exponent < 0 {
    let up = (away & !is_zero_f64(x)) | (nearest & less_u64(vec2(0u, 0x3fe00000u), abs_f64(x)));
    return copy_sign_f64(select(vec2(0u), one_f64(), up), x);
  }
  let unit = shift_left_u64(one_u64(), vec2(u32(52 - exponent), 0u));
  let fraction = sub_u64(unit, one_u64());
  let half = add_u64(shift_right_u64(fraction, one_u64()), vec2(u32(any((x & unit) != vec2(0u))), 0u));
  return add_u64(x, select(select(vec2(0u), half, nearest), fraction, away)) & ~fraction;
}

fn floor_f64(x: vec2<u32>) -> vec2<u32> { return whole_f64(x, is_negative_i64(x), false); }

fn ceil_f64(x: vec2<u32>) -> vec2<u32> { return whole_f64(x, !is_negative_i64(x), false); }

fn round_f64(x: vec2<u32>) -> vec2<u32> { return whole_f64(x, false, true); }

fn sign_f64(x: vec2<u32>) -> vec2<u32> {
  return select(select(copy_sign_f64(one_f64(), x), vec2(0u), is_zero_f64(x)), x, is_nan_f64(x));
}

fn relu_f64(x: vec2<u32>) -> vec2<u32> { return select(x, vec2(0u), less_f64(x, vec2(0u))); }

fn prelu_f64(x: vec2<u32>, slope: vec2<u32>) -> vec2<u32> {
  return select(x, mul_f64(slope, x), less_f64(x, vec2(0u)));
}

fn softsign_f64(x: vec2<u32>) -> vec2<u32> { return div_f64(x, add_f64(one_f64(), abs_f64(x))); }

fn hard_sigmoid_f64(x: vec2<u32>, alpha: vec2<u32>, beta: vec2<u32>) -> vec2<u32> {
  return min_f64(relu_f64(add_f64(mul_f64(alpha, x), beta)), one_f64());
}

fn hard_swish_f64(x: vec2<u32>) -> vec2<u32> {
  return mul_f64(x, hard_sigmoid_f64(x, f32_to_f64(0.16666667), f32_to_f64(0.5)));
}
