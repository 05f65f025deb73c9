// float64 as two words, the low one first: moving and comparing it.

fn zero_f64() -> vec2<u32> { return vec2(0u); }

fn one_f64() -> vec2<u32> { return vec2(0u, 0x3ff00000u); }

fn lowest_f64() -> vec2<u32> { return vec2(0u, 0xfff00000u); }

fn highest_f64() -> vec2<u32> { return vec2(0u, 0x7ff00000u); }

fn where_f64(a: vec2<u32>, b: vec2<u32>, condition: bool) -> vec2<u32> {
  return select(b, a, condition);
}

fn abs_f64(x: vec2<u32>) -> vec2<u32> { return vec2(x.x, x.y & 0x7fffffffu); }

fn neg_f64(x: vec2<u32>) -> vec2<u32> { return vec2(x.x, x.y ^ 0x80000000u); }

fn is_nan_f64(x: vec2<u32>) -> bool { return less_u64(highest_f64(), abs_f64(x)); }

fn is_inf_f64(x: vec2<u32>) -> bool { return all(abs_f64(x) == highest_f64()); }

// A signed integer that orders as x does, the same for both zeros.
fn order_key_f64(x: vec2<u32>) -> vec2<u32> {
  return select(x, neg_u64(abs_f64(x)), is_negative_i64(x));
}

fn equal_f64(a: vec2<u32>, b: vec2<u32>) -> bool {
  return equal_i64(order_key_f64(a), order_key_f64(b)) & !is_nan_f64(a) & !is_nan_f64(b);
}

fn less_f64(a: vec2<u32>, b: vec2<u32>) -> bool {
  return less_i64(order_key_f64(a), order_key_f64(b)) & !is_nan_f64(a) & !is_nan_f64(b);
}

fn less_equal_f64(a: vec2<u32>, b: vec2<u32>) -> bool {
  return less_equal_i64(order_key_f64(a), order_key_f64(b)) & !is_nan_f64(a) & !is_nan_f64(b);
}

fn greater_f64(a: vec2<u32>, b: vec2<u32>) -> bool { return less_f64(b, a); }

fn greater_equal_f64(a: vec2<u32>, b: vec2<u32>) -> bool { return less_equal_f64(b, a); }

fn min_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return select(a, b, less_f64(b, a) | is_nan_f64(b));
}

fn max_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return select(a, b, less_f64(a, b) | is_nan_f64(b));
}
