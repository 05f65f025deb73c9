// Conversions between the seven kinds of value, as C casts. Integers wrap, and floats round to
// nearest even. Where C is undefined, a float saturates at the ends of an integer's range, NaN
// gives zero, and a negative float reaches an unsigned type by way of the signed one.

// x / 2^count, halves going to the even neighbour. x is below 2^31, and count from 1 to 31.
fn round_off_bits(x: u32, count: u32) -> u32 {
  return (x + (1u << (count - 1u)) - 1u + ((x >> count) & 1u)) >> count;
}

// The top 31 of 64 bits, the last of them set if any later one is: enough to round by.
fn sticky_word(high: u32, low: u32) -> u32 { return (high >> 1u) | u32(((high & 1u) | low) != 0u); }

// |x| truncated to an unsigned integer, saturating.
fn whole_part_f64(x: vec2<u32>) -> vec2<u32> {
  let exponent = i32((x.y >> 20u) & 0x7ffu) - 1023;
  let mantissa = shift_left_u64(x, vec2(11u, 0u)) | vec2(0u, 0x80000000u);
  let whole = shift_right_u64(mantissa, vec2(u32(63 - exponent), 0u));
  return select(whole, highest_u64(), (exponent > 63) & !is_nan_f64(x));
}

// Narrows by saturating, so that an index far out of range does not wrap into it.
fn i64_to_index(x: vec2<u32>) -> i32 {
  let limit = select(highest_i32(), lowest_i32(), is_negative_i64(x));
  return select(limit, i32(x.x), i32(x.y) == (i32(x.x) >> 31u));
}

fn f32_to_f32(x: f32) -> f32 { return x; }

fn f32_to_i32(x: f32) -> i32 {
  return select(select(i32(x), 2147483647, x >= 2147483648.0), 0, is_nan_f32(x));
}

fn f32_to_u32(x: f32) -> u32 {
  let positive = select(u32(x), 0xffffffffu, x >= 4294967296.0);
  return select(positive, u32(f32_to_i32(x)), bitcast<u32>(x) > 0x7f800000u);
}

fn f32_to_bool(x: f32) -> bool { return magnitude_bits(x) != 0u; }

fn f32_to_i64(x: f32) -> vec2<u32> { return f64_to_i64(f32_to_f64(x)); }

fn f32_to_u64(x: f32) -> vec2<u32> { return f64_to_u64(f32_to_f64(x)); }

fn f32_to_f64(x: f32) -> vec2<u32> {
  let parts = split_float(x);
  let exponent = select(u32(parts.y + 1023), 0x7ffu, !is_finite_f32(x));
  let fraction = u32(parts.x) & 0x007fffffu;
  let high = select((exponent << 20u) | (fraction >> 3u), 0u, magnitude_bits(x) == 0u);
  return vec2(fraction << 29u, high | sign_bit(x));
}

fn i32_to_f32(x: i32) -> f32 { return f32(x); }

fn i32_to_i32(x: i32) -> i32 { return x; }

fn i32_to_u32(x: i32) -> u32 { return u32(x); }

fn i32_to_bool(x: i32) -> bool { return x != 0; }

fn i32_to_i64(x: i32) -> vec2<u32> { return vec2(u32(x), u32(x >> 31u)); }

fn i32_to_u64(x: i32) -> vec2<u32> { return vec2(u32(x), u32(x >> 31u)); }

fn i32_to_f64(x: i32) -> vec2<u32> { return i64_to_f64(i32_to_i64(x)); }

// In halves, which rounds once. Some devices round twice when the top bit is set.
fn u32_to_f32(x: u32) -> f32 { return f32(i32(x >> 16u)) * 65536.0 + f32(i32(x & 0xffffu)); }

fn u32_to_i32(x: u32) -> i32 { return i32(x); }

fn u32_to_u32(x: u32) -> u32 { return x; }

fn u32_to_bool(x: u32) -> bool { return x != 0u; }

fn u32_to_i64(x: u32) -> vec2<u32> { return vec2(x, 0u); }

fn u32_to_u64(x: u32) -> vec2<u32> { return vec2(x, 0u); }

fn u32_to_f64(x: u32) -> vec2<u32> { return u64_to_f64(u32_to_u64(x)); }

fn bool_to_f32(x: bool) -> f32 { return f32(x); }

fn bool_to_i32(x: bool) -> i32 { return i32(x); }

fn bool_to_u32(x: bool) -> u32 { return u32(x); }

fn bool_to_bool(x: bool) -> bool { return x; }

fn bool_to_i64(x: bool) -> vec2<u32> { return vec2(u32(x), 0u); }

fn bool_to_u64(x: bool) -> vec2<u32> { return vec2(u32(x), 0u); }

fn bool_to_f64(x: bool) -> vec2<u32> { return select(zero_f64(), one_f64(), x); }

fn i64_to_f32(x: vec2<u32>) -> f32 {
  return bitcast<f32>(bitcast<u32>(u64_to_f32(abs_i64(x))) | (x.y & 0x80000000u));
}

fn i64_to_i32(x: vec2<u32>) -> i32 { return i32(x.x); }

fn i64_to_u32(x: vec2<u32>) -> u32 { return x.x; }

fn i64_to_bool(x: vec2<u32>) -> bool { return any(x != vec2(0u)); }

fn i64_to_i64(x: vec2<u32>) -> vec2<u32> { return x; }

fn i64_to_u64(x: vec2<u32>) -> vec2<u32> { return x; }

fn i64_to_f64(x: vec2<u32>) -> vec2<u32> {
  return u64_to_f64(abs_i64(x)) | vec2(0u, x.y & 0x80000000u);
}

fn u64_to_f32(x: vec2<u32>) -> f32 {
  let zeros = leading_zeros_u64(x);
  let top = shift_left_u64(x, vec2(zeros, 0u));
  let mantissa = round_off_bits(sticky_word(top.y, top.x), 7u);
  return bitcast<f32>(select(((189u - zeros) << 23u) + mantissa, 0u, zeros == 64u));
}

fn u64_to_i32(x: vec2<u32>) -> i32 { return i32(x.x); }

fn u64_to_u32(x: vec2<u32>) -> u32 { return x.x; }

fn u64_to_bool(x: vec2<u32>) -> bool { return any(x != vec2(0u)); }

fn u64_to_i64(x: vec2<u32>) -> vec2<u32> { return x; }

fn u64_to_u64(x: vec2<u32>) -> vec2<u32> { return x; }

fn u64_to_f64(x: vec2<u32>) -> vec2<u32> {
  let zeros = leading_zeros_u64(x);
  let top = shift_left_u64(x, vec2(zeros, 0u));
  let carry = round_off_bits(top.x & 0xfffu, 11u) - ((top.x >> 11u) & 1u);
  let mantissa = shift_right_u64(top, vec2(11u, 0u));
  return select(add_u64(mantissa, vec2(carry, (1085u - zeros) << 20u)), vec2(0u), zeros == 64u);
}

fn f64_to_f32(x: vec2<u32>) -> f32 {
  let exponent = i32((x.y >> 20u) & 0x7ffu) - 896;
  let mantissa = sticky_word(0x80000000u | (x.y << 11u) | (x.x >> 21u), x.x << 11u);
  let rounded = round_off_bits(mantissa, u32(clamp(8 - exponent, 7, 31)));
  let finite = (u32(clamp(exponent, 1, 255) - 1) << 23u) + select(rounded, 0u, exponent < -23);
  let bits = select(min(finite, 0x7f800000u), 0x7fc00000u, is_nan_f64(x));
  return bitcast<f32>(bits | (x.y & 0x80000000u));
}

fn f64_to_i32(x: vec2<u32>) -> i32 { return i64_to_index(f64_to_i64(x)); }

fn f64_to_u32(x: vec2<u32>) -> u32 {
  let positive = min_u64(whole_part_f64(x), vec2(0xffffffffu, 0u)).x;
  return select(positive, u32(f64_to_i32(x)), is_negative_i64(x));
}

fn f64_to_bool(x: vec2<u32>) -> bool { return any(abs_f64(x) != vec2(0u)); }

fn f64_to_i64(x: vec2<u32>) -> vec2<u32> {
  let negative = is_negative_i64(x);
  let size = min_u64(whole_part_f64(x), select(highest_i64(), lowest_i64(), negative));
  return select(size, neg_u64(size), negative);
}

fn f64_to_u64(x: vec2<u32>) -> vec2<u32> {
  return select(whole_part_f64(x), f64_to_i64(x), is_negative_i64(x));
}

fn f64_to_f64(x: vec2<u32>) -> vec2<u32> { return x; }

fn rounded_float16(x: f32) -> f32 { return decode_float16(encode_float16(x)); }

fn rounded_bfloat16(x: f32) -> f32 { return decode_bfloat16(encode_bfloat16(x)); }
