// 32-bit integers, and narrower ones widened to 32 bits. Arithmetic wraps, a quotient or
// remainder by zero is zero, and a shift by the width or more shifts everything out.

fn zero_u32() -> u32 { return 0u; }

fn one_u32() -> u32 { return 1u; }

fn lowest_u32() -> u32 { return 0u; }

fn highest_u32() -> u32 { return 0xffffffffu; }

fn where_u32(a: u32, b: u32, condition: bool) -> u32 { return select(b, a, condition); }

fn equal_u32(a: u32, b: u32) -> bool { return a == b; }

fn less_u32(a: u32, b: u32) -> bool { return a < b; }

fn less_equal_u32(a: u32, b: u32) -> bool { return a <= b; }

fn greater_u32(a: u32, b: u32) -> bool { return a > b; }

fn greater_equal_u32(a: u32, b: u32) -> bool { return a >= b; }

fn min_u32(a: u32, b: u32) -> u32 { return min(a, b); }

fn max_u32(a: u32, b: u32) -> u32 { return max(a, b); }

fn add_u32(a: u32, b: u32) -> u32 { return a + b; }

fn sub_u32(a: u32, b: u32) -> u32 { return a - b; }

fn mul_u32(a: u32, b: u32) -> u32 { return a * b; }

fn and_u32(a: u32, b: u32) -> u32 { return a & b; }

fn or_u32(a: u32, b: u32) -> u32 { return a | b; }

fn xor_u32(a: u32, b: u32) -> u32 { return a ^ b; }

fn not_u32(x: u32) -> u32 { return ~x; }

fn neg_u32(x: u32) -> u32 { return 0u - x; }

fn abs_u32(x: u32) -> u32 { return x; }

fn sign_u32(x: u32) -> u32 { return min(x, 1u); }

fn relu_u32(x: u32) -> u32 { return x; }

fn prelu_u32(a: u32, b: u32) -> u32 { return a; }

fn div_u32(a: u32, b: u32) -> u32 { return select(a / b, 0u, b == 0u); }

fn fmod_u32(a: u32, b: u32) -> u32 { return a % b; }

fn mod_u32(a: u32, b: u32) -> u32 { return a % b; }

fn shift_left_u32(a: u32, b: u32) -> u32 { return select(0u, a << b, b < 32u); }

fn shift_right_u32(a: u32, b: u32) -> u32 { return select(0u, a >> b, b < 32u); }

fn pow_u32(a: u32, b: u32) -> u32 {
  var power = 1u;
  var square = a;
  for (var rest = b; rest != 0u; rest >>= 1u) {
    power *= select(1u, square, (rest & 1u) != 0u);
    square *= square;
  }
  return power;
}

fn zero_i32() -> i32 { return 0; }

fn one_i32() -> i32 { return 1; }

fn lowest_i32() -> i32 { return -2147483647 - 1; }

fn highest_i32() -> i32 { return 2147483647; }

fn where_i32(a: i32, b: i32, condition: bool) -> i32 { return select(b, a, condition); }

fn equal_i32(a: i32, b: i32) -> bool { return a == b; }

fn less_i32(a: i32, b: i32) -> bool { return a < b; }

fn less_equal_i32(a: i32, b: i32) -> bool { return a <= b; }

fn greater_i32(a: i32, b: i32) -> bool { return a > b; }

fn greater_equal_i32(a: i32, b: i32) -> bool { return a >= b; }

fn min_i32(a: i32, b: i32) -> i32 { return min(a, b); }

fn max_i32(a: i32, b: i32) -> i32 { return max(a, b); }

fn add_i32(a: i32, b: i32) -> i32 { return a + b; }

fn sub_i32(a: i32, b: i32) -> i32 { return a - b; }

fn mul_i32(a: i32, b: i32) -> i32 { return a * b; }

fn and_i32(a: i32, b: i32) -> i32 { return a & b; }

fn or_i32(a: i32, b: i32) -> i32 { return a | b; }

fn xor_i32(a: i32, b: i32) -> i32 { return a ^ b; }

fn not_i32(x: i32) -> i32 { return ~x; }

fn neg_i32(x: i32) -> i32 { return -x; }

fn abs_i32(x: i32) -> i32 { return abs(x); }

fn sign_i32(x: i32) -> i32 { return sign(x); }

fn relu_i32(x: i32) -> i32 { return max(x, 0); }

fn prelu_i32(a: i32, b: i32) -> i32 { return select(a, a * b, a < 0); }

fn div_i32(a: i32, b: i32) -> i32 { return select(a / b, 0, b == 0); }

// Some drivers get `%` wrong for negative operands.
fn fmod_i32(a: i32, b: i32) -> i32 { return select(a - a / b * b, 0, b == 0); }

fn mod_i32(a: i32, b: i32) -> i32 {
  let rest = fmod_i32(a, b);
  return select(rest, rest + b, (rest != 0) & ((rest ^ b) < 0));
}

fn shift_left_i32(a: i32, b: i32) -> i32 { return i32(shift_left_u32(u32(a), u32(b))); }

fn shift_right_i32(a: i32, b: i32) -> i32 { return a >> min(u32(b), 31u); }

// A negative exponent gives a fraction, truncated to zero, unless the base is 1 or -1.
fn pow_i32(a: i32, b: i32) -> i32 {
  return select(i32(pow_u32(u32(a), u32(b))), 0, (b < 0) & (abs(a) != 1));
}
