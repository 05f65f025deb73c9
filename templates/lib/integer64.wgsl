// 64-bit integers as two words, the low one first. They follow the rules of the 32-bit ones.

// All 64 bits of a product.
fn wide_product(a: u32, b: u32) -> vec2<u32> {
  let low = (a & 0xffffu) * (b & 0xffffu);
  let first = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
  let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
  return vec2(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}

fn leading_zeros_u64(x: vec2<u32>) -> u32 {
  return select(countLeadingZeros(x.y), 32u + countLeadingZeros(x.x), x.y == 0u);
}

// The unsigned quotient in `xy` and the remainder in `zw`.
fn long_division(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
  if all(b == vec2(0u)) { return vec4(0u); }
  if (a.y | b.y) == 0u { return vec4(a.x / b.x, 0u, a.x % b.x, 0u); }
  let gap = i32(leading_zeros_u64(b)) - i32(leading_zeros_u64(a));
  var divisor = shift_left_u64(b, vec2(u32(gap), 0u));
  var quotient = vec2(0u);
  var rest = a;
  for (var bit = gap; bit >= 0; bit--) {
    let fits = !less_u64(rest, divisor);
    rest = select(rest, sub_u64(rest, divisor), fits);
    quotient = add_u64(quotient, quotient) | vec2(u32(fits), 0u);
    divisor = vec2((divisor.x >> 1u) | (divisor.y << 31u), divisor.y >> 1u);
  }
  return vec4(quotient, rest);
}

fn zero_u64() -> vec2<u32> { return vec2(0u); }

fn one_u64() -> vec2<u32> { return vec2(1u, 0u); }

fn lowest_u64() -> vec2<u32> { return vec2(0u); }

fn highest_u64() -> vec2<u32> { return vec2(0xffffffffu); }

fn where_u64(a: vec2<u32>, b: vec2<u32>, condition: bool) -> vec2<u32> {
  return select(b, a, condition);
}

fn equal_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return all(a == b); }

fn less_u64(a: vec2<u32>, b: vec2<u32>) -> bool {
  return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x));
}

fn less_equal_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return !less_u64(b, a); }

fn greater_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return less_u64(b, a); }

fn greater_equal_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return !less_u64(a, b); }

fn min_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, less_u64(b, a)); }

fn max_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, less_u64(a, b)); }

fn and_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a & b; }

fn or_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a | b; }

fn xor_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a ^ b; }

fn not_u64(x: vec2<u32>) -> vec2<u32> { return ~x; }

fn add_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let low = a.x + b.x;
  return vec2(low, a.y + b.y + u32(low < a.x));
}

fn sub_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn mul_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return wide_product(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x);
}

fn neg_u64(x: vec2<u32>) -> vec2<u32> { return sub_u64(vec2(0u), x); }

fn abs_u64(x: vec2<u32>) -> vec2<u32> { return x; }

fn sign_u64(x: vec2<u32>) -> vec2<u32> { return vec2(min(x.x | x.y, 1u), 0u); }

fn relu_u64(x: vec2<u32>) -> vec2<u32> { return x; }

fn prelu_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a; }

fn shift_left_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let count = b.x & 31u;
  let near = vec2(a.x << count, (a.y << count) | ((a.x >> 1u) >> (31u - count)));
  return select(vec2(0u), select(near, vec2(0u, near.x), b.x >= 32u), (b.x < 64u) & (b.y == 0u));
}

fn shift_right_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let count = b.x & 31u;
  let near = vec2((a.x >> count) | ((a.y << 1u) << (31u - count)), a.y >> count);
  return select(vec2(0u), select(near, vec2(near.y, 0u), b.x >= 32u), (b.x < 64u) & (b.y == 0u));
}

fn div_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return long_division(a, b).xy; }

fn mod_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return long_division(a, b).zw; }

fn fmod_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return long_division(a, b).zw; }

fn pow_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  var power = one_u64();
  var square = a;
  for (var rest = b; any(rest != vec2(0u)); rest = shift_right_u64(rest, one_u64())) {
    power = select(power, mul_u64(power, square), (rest.x & 1u) != 0u);
    square = mul_u64(square, square);
  }
  return power;
}

fn zero_i64() -> vec2<u32> { return vec2(0u); }

fn one_i64() -> vec2<u32> { return vec2(1u, 0u); }

fn lowest_i64() -> vec2<u32> { return vec2(0u, 0x80000000u); }

fn highest_i64() -> vec2<u32> { return vec2(0xffffffffu, 0x7fffffffu); }

fn where_i64(a: vec2<u32>, b: vec2<u32>, condition: bool) -> vec2<u32> {
  return select(b, a, condition);
}

fn is_negative_i64(x: vec2<u32>) -> bool { return i32(x.y) < 0; }

fn equal_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return all(a == b); }

fn less_i64(a: vec2<u32>, b: vec2<u32>) -> bool {
  return (i32(a.y) < i32(b.y)) | ((a.y == b.y) & (a.x < b.x));
}

fn less_equal_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return !less_i64(b, a); }

fn greater_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return less_i64(b, a); }

fn greater_equal_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return !less_i64(a, b); }

fn min_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, less_i64(b, a)); }

fn max_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, less_i64(a, b)); }

fn and_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a & b; }

fn or_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a | b; }

fn xor_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a ^ b; }

fn not_i64(x: vec2<u32>) -> vec2<u32> { return ~x; }

fn add_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return add_u64(a, b); }

fn sub_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return sub_u64(a, b); }

fn mul_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return mul_u64(a, b); }

fn shift_left_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return shift_left_u64(a, b); }

fn neg_i64(x: vec2<u32>) -> vec2<u32> { return neg_u64(x); }

fn abs_i64(x: vec2<u32>) -> vec2<u32> { return select(x, neg_u64(x), is_negative_i64(x)); }

fn sign_i64(x: vec2<u32>) -> vec2<u32> {
  return select(sign_u64(x), vec2(0xffffffffu), is_negative_i64(x));
}

fn relu_i64(x: vec2<u32>) -> vec2<u32> { return select(x, vec2(0u), is_negative_i64(x)); }

fn prelu_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return select(a, mul_u64(a, b), is_negative_i64(a));
}

fn shift_right_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let fill = vec2(u32(i32(a.y) >> 31u));
  return shift_right_u64(a ^ fill, b) ^ fill;
}

fn div_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let quotient = div_u64(abs_i64(a), abs_i64(b));
  return select(quotient, neg_u64(quotient), is_negative_i64(a ^ b));
}

fn fmod_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let rest = mod_u64(abs_i64(a), abs_i64(b));
  return select(rest, neg_u64(rest), is_negative_i64(a));
}

fn mod_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let rest = fmod_i64(a, b);
  return select(rest, add_u64(rest, b), any(rest != vec2(0u)) & is_negative_i64(rest ^ b));
}

// A negative exponent gives a fraction, truncated to zero, unless the base is 1 or -1.
fn pow_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let fraction = is_negative_i64(b) & !equal_u64(abs_i64(a), one_u64());
  return select(pow_u64(a, b), vec2(0u), fraction);
}
