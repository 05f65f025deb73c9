// Element types of fewer than 32 bits. Decoding takes just the bits of one element and encoding
// gives just those: floats round to nearest even, and integers wrap. Saturating takes a float32
// to the nearest value inside the type's finite range; for integers it also truncates.

fn decode_bool(bits: u32) -> bool { return bits != 0u; }

fn encode_bool(x: bool) -> u32 { return u32(x); }

// NaN takes the lowest code, as in onnxruntime. Its quantiser makes some, from a mask of -inf.
fn saturate_between(x: f32, low: i32, high: i32) -> i32 {
  return select(clamp(f32_to_i32(x), low, high), low, is_nan_f32(x));
}

fn decode_uint16(bits: u32) -> u32 { return bits; }

fn encode_uint16(x: u32) -> u32 { return x & 0xffffu; }

fn saturate_uint16(x: f32) -> u32 { return u32(clamp(f32_to_i32(x), 0, 65535)); }

fn decode_int16(bits: u32) -> i32 { return i32(bits << 16u) >> 16u; }

fn encode_int16(x: i32) -> u32 { return u32(x) & 0xffffu; }

fn saturate_int16(x: f32) -> i32 { return saturate_between(x, -32768, 32767); }

fn decode_uint8(bits: u32) -> u32 { return bits; }

fn encode_uint8(x: u32) -> u32 { return x & 0xffu; }

fn saturate_uint8(x: f32) -> u32 { return u32(clamp(f32_to_i32(x), 0, 255)); }

fn decode_int8(bits: u32) -> i32 { return i32(bits << 24u) >> 24u; }

fn encode_int8(x: i32) -> u32 { return u32(x) & 0xffu; }

fn saturate_int8(x: f32) -> i32 { return saturate_between(x, -128, 127); }

fn decode_uint4(bits: u32) -> u32 { return bits; }

fn encode_uint4(x: u32) -> u32 { return x & 0xfu; }

fn saturate_uint4(x: f32) -> u32 { return u32(clamp(f32_to_i32(x), 0, 15)); }

fn decode_int4(bits: u32) -> i32 { return i32(bits << 28u) >> 28u; }

fn encode_int4(x: i32) -> u32 { return u32(x) & 0xfu; }

fn saturate_int4(x: f32) -> i32 { return saturate_between(x, -8, 7); }

fn decode_uint2(bits: u32) -> u32 { return bits; }

fn encode_uint2(x: u32) -> u32 { return x & 0x3u; }

fn saturate_uint2(x: f32) -> u32 { return u32(clamp(f32_to_i32(x), 0, 3)); }

fn decode_int2(bits: u32) -> i32 { return i32(bits << 30u) >> 30u; }

fn encode_int2(x: i32) -> u32 { return u32(x) & 0x3u; }

fn saturate_int2(x: f32) -> i32 { return saturate_between(x, -2, 1); }

fn saturate_int32(x: f32) -> i32 { return f32_to_i32(x); }

fn saturate_uint32(x: f32) -> u32 { return f32_to_u32(relu_f32(x)); }

// The float32 bits of a narrow float's exponent and mantissa, taken as a finite number.
fn widen_float(code: u32, mantissa_bits: u32, bias: u32) -> u32 {
  let normal = (code << (23u - mantissa_bits)) + ((127u - bias) << 23u);
  let subnormal = f32(i32(code)) * bitcast<f32>((128u - bias - mantissa_bits) << 23u);
  return select(normal, bitcast<u32>(subnormal), (code >> mantissa_bits) == 0u);
}

// The exponent and mantissa of the nearest narrow float, as if its exponent had no upper limit.
fn narrow_float(x: f32, mantissa_bits: u32, bias: u32) -> u32 {
  let exponent = i32(magnitude_bits(x) >> 23u) - i32(127u - bias);
  let rebiased = (bitcast<u32>(x) & 0x007fffffu) | (u32(max(exponent, 1)) << 23u);
  return round_off_bits(rebiased, min(23u - mantissa_bits + u32(max(1 - exponent, 0)), 31u));
}

fn limit_magnitude(x: f32, limit: f32) -> f32 { return keep_nan(clamp(x, -limit, limit), x); }

fn decode_float16(bits: u32) -> f32 { return unpack2x16float(bits).x; }

// The packing built-in may round either way, and is undefined on overflow.
fn encode_float16(x: f32) -> u32 {
  let nan = 0x7e00u | ((bitcast<u32>(x) >> 13u) & 0x1ffu);
  return select(min(narrow_float(x, 10u, 15u), 0x7c00u), nan, is_nan_f32(x)) | (sign_bit(x) >> 16u);
}

fn saturate_float16(x: f32) -> f32 { return limit_magnitude(x, 65504.0); }

fn decode_bfloat16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }

fn encode_bfloat16(x: f32) -> u32 {
  let nan = (magnitude_bits(x) >> 16u) | 0x40u;
  return select(round_off_bits(magnitude_bits(x), 16u), nan, is_nan_f32(x)) | (sign_bit(x) >> 16u);
}

fn saturate_bfloat16(x: f32) -> f32 { return limit_magnitude(x, 0x1.fep127f); }

fn decode_float8_e4m3fn(bits: u32) -> f32 {
  let code = bits & 0x7fu;
  let magnitude = select(widen_float(code, 3u, 7u), 0x7fc00000u, code == 0x7fu);
  return bitcast<f32>(magnitude | ((bits >> 7u) << 31u));
}

fn encode_float8_e4m3fn(x: f32) -> u32 {
  return min(narrow_float(x, 3u, 7u), 0x7fu) | (sign_bit(x) >> 24u);
}

fn saturate_float8_e4m3fn(x: f32) -> f32 { return limit_magnitude(x, 448.0); }

fn decode_float8_e5m2(bits: u32) -> f32 { return decode_float16(bits << 8u); }

fn encode_float8_e5m2(x: f32) -> u32 {
  return select(min(narrow_float(x, 2u, 15u), 0x7cu), 0x7eu, is_nan_f32(x)) | (sign_bit(x) >> 24u);
}

fn saturate_float8_e5m2(x: f32) -> f32 { return limit_magnitude(x, 57344.0); }

// The "fnuz" formats have no infinity, and use the code of -0 for NaN.
fn decode_unsigned_zero(bits: u32, mantissa_bits: u32, bias: u32) -> f32 {
  let number = widen_float(bits & 0x7fu, mantissa_bits, bias) | ((bits >> 7u) << 31u);
  return bitcast<f32>(select(number, 0x7fc00000u, bits == 0x80u));
}

fn encode_unsigned_zero(x: f32, mantissa_bits: u32, bias: u32) -> u32 {
  let code = narrow_float(x, mantissa_bits, bias);
  return select(select(code | (sign_bit(x) >> 24u), 0u, code == 0u), 0x80u, code > 0x7fu);
}

fn decode_float8_e4m3fnuz(bits: u32) -> f32 { return decode_unsigned_zero(bits, 3u, 8u); }

fn encode_float8_e4m3fnuz(x: f32) -> u32 { return encode_unsigned_zero(x, 3u, 8u); }

fn saturate_float8_e4m3fnuz(x: f32) -> f32 { return limit_magnitude(x, 240.0); }

fn decode_float8_e5m2fnuz(bits: u32) -> f32 { return decode_unsigned_zero(bits, 2u, 16u); }

fn encode_float8_e5m2fnuz(x: f32) -> u32 { return encode_unsigned_zero(x, 2u, 16u); }

fn saturate_float8_e5m2fnuz(x: f32) -> f32 { return limit_magnitude(x, 57344.0); }

// Formats of under eight bits hold finite numbers only: they saturate, and NaN becomes a zero.
fn decode_finite_only(bits: u32, width: u32, mantissa_bits: u32, bias: u32) -> f32 {
  let magnitude = widen_float(bits & ((1u << (width - 1u)) - 1u), mantissa_bits, bias);
  return bitcast<f32>(magnitude | ((bits >> (width - 1u)) << 31u));
}

fn encode_finite_only(x: f32, width: u32, mantissa_bits: u32, bias: u32) -> u32 {
  let top = 1u << (width - 1u);
  let sign_code = sign_bit(x) >> (32u - width);
  let code = min(narrow_float(x, mantissa_bits, bias), top - 1u) | sign_code;
  return select(code, sign_code ^ top, is_nan_f32(x));
}

fn decode_float6_e2m3fn(bits: u32) -> f32 { return decode_finite_only(bits, 6u, 3u, 1u); }

fn encode_float6_e2m3fn(x: f32) -> u32 { return encode_finite_only(x, 6u, 3u, 1u); }

fn saturate_float6_e2m3fn(x: f32) -> f32 { return limit_magnitude(x, 7.5); }

fn decode_float6_e3m2fn(bits: u32) -> f32 { return decode_finite_only(bits, 6u, 2u, 3u); }

fn encode_float6_e3m2fn(x: f32) -> u32 { return encode_finite_only(x, 6u, 2u, 3u); }

fn saturate_float6_e3m2fn(x: f32) -> f32 { return limit_magnitude(x, 28.0); }

fn decode_float4_e2m1fn(bits: u32) -> f32 { return decode_finite_only(bits, 4u, 1u, 1u); }

fn encode_float4_e2m1fn(x: f32) -> u32 { return encode_finite_only(x, 4u, 1u, 1u); }

fn saturate_float4_e2m1fn(x: f32) -> f32 { return limit_magnitude(x, 6.0); }

// An exponent alone: powers of two from 2^-127 to 2^127, and NaN.
fn decode_float8_e8m0fnu(bits: u32) -> f32 {
  return bitcast<f32>((bits << 23u) | select(0u, 0x00400000u, (bits == 0u) | (bits == 0xffu)));
}

fn encode_float8_e8m0fnu(x: f32) -> u32 {
  let code = min(magnitude_bits(power_of_two_nearest_f32(x)) >> 23u, 0xffu);
  return select(code, 0xffu, bitcast<i32>(x) <= 0);
}

fn saturate_float8_e8m0fnu(x: f32) -> f32 {
  let bits = clamp(magnitude_bits(x), 0x00400000u, 0x7f000000u);
  return keep_nan(bitcast<f32>(bits), x);
}

// |x| rounded to a power of two, by adding `carry` to its mantissa and then dropping that.
fn power_of_two_after(x: f32, carry: u32) -> f32 {
  let bits = magnitude_bits(x);
  let normal = min((bits + carry) & 0xff800000u, 0x7f800000u);
  let subnormal = (bits + (carry >> 1u)) & 0x00c00000u;
  return keep_nan(bitcast<f32>(select(normal, min(subnormal, 0x00800000u), bits < 0x00800000u)), x);
}

fn power_of_two_up_f32(x: f32) -> f32 { return power_of_two_after(x, 0x007fffffu); }

fn power_of_two_nearest_f32(x: f32) -> f32 { return power_of_two_after(x, 0x00400000u); }

fn power_of_two_down_f32(x: f32) -> f32 { return power_of_two_after(x, 0u); }
