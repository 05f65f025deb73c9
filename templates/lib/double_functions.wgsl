// Functions of float64, to within some units of the last place. Unlike the arithmetic that they are
// built on they are not exact, so they serve only where the result is rounded to a narrower float.

// (e^x - 1) / x near zero: the terms are 1 / n!.
fn exponential_series(x: vec2<u32>) -> vec2<u32> {
  var terms = array(
    vec2(0x00000000u, 0x3ff00000u), vec2(0x00000000u, 0x3fe00000u), vec2(0x55555555u, 0x3fc55555u),
    vec2(0x55555555u, 0x3fa55555u), vec2(0x11111111u, 0x3f811111u), vec2(0x16c16c17u, 0x3f56c16cu),
    vec2(0x1a01a01au, 0x3f2a01a0u), vec2(0x1a01a01au, 0x3efa01a0u), vec2(0xa556c734u, 0x3ec71de3u),
    vec2(0xb7789f5cu, 0x3e927e4fu), vec2(0x67f544e4u, 0x3e5ae645u), vec2(0xeff8d898u, 0x3e21eed8u),
    vec2(0x13a86d09u, 0x3de61246u),
  );
  var sum = vec2(0u);
  for (var i = 12; i >= 0; i--) { sum = add_f64(mul_f64(sum, x), terms[i]); }
  return sum;
}

// atanh(s) / s for x = s^2: the terms are 1 / (2n + 1).
fn logarithm_series(x: vec2<u32>) -> vec2<u32> {
  var terms = array(
    vec2(0x00000000u, 0x3ff00000u), vec2(0x55555555u, 0x3fd55555u), vec2(0x9999999au, 0x3fc99999u),
    vec2(0x92492492u, 0x3fc24924u), vec2(0x1c71c71cu, 0x3fbc71c7u), vec2(0x745d1746u, 0x3fb745d1u),
    vec2(0x13b13b14u, 0x3fb3b13bu), vec2(0x11111111u, 0x3fb11111u), vec2(0x1e1e1e1eu, 0x3fae1e1eu),
    vec2(0xbca1af28u, 0x3faaf286u), vec2(0x18618618u, 0x3fa86186u),
  );
  var sum = vec2(0u);
  for (var i = 10; i >= 0; i--) { sum = add_f64(mul_f64(sum, x), terms[i]); }
  return sum;
}

// cos(r), or sin(r) / r, for x = -r^2: the terms are every other 1 / n!.
fn circular_series(x: vec2<u32>, sine: bool) -> vec2<u32> {
  var terms = array(
    vec2(0x00000000u, 0x3ff00000u), vec2(0x00000000u, 0x3ff00000u), vec2(0x00000000u, 0x3fe00000u),
    vec2(0x55555555u, 0x3fc55555u), vec2(0x55555555u, 0x3fa55555u), vec2(0x11111111u, 0x3f811111u),
    vec2(0x16c16c17u, 0x3f56c16cu), vec2(0x1a01a01au, 0x3f2a01a0u), vec2(0x1a01a01au, 0x3efa01a0u),
    vec2(0xa556c734u, 0x3ec71de3u), vec2(0xb7789f5cu, 0x3e927e4fu), vec2(0x67f544e4u, 0x3e5ae645u),
    vec2(0xeff8d898u, 0x3e21eed8u), vec2(0x13a86d09u, 0x3de61246u), vec2(0xa8c07c9du, 0x3da93974u),
    vec2(0xe733b81fu, 0x3d6ae7f3u), vec2(0xe733b81fu, 0x3d2ae7f3u), vec2(0x7030ad4au, 0x3ce952c7u),
  );
  var sum = vec2(0u);
  for (var i = 16 + i32(sine); i >= 0; i -= 2) { sum = add_f64(mul_f64(sum, x), terms[i]); }
  return sum;
}

// e^x - less, where `less` is 0 or 1.
fn exponential_f64(x: vec2<u32>, less: vec2<u32>) -> vec2<u32> {
  if is_nan_f64(x) { return x; }
  let bounded = max_f64(min_f64(x, vec2(0x00000000u, 0x40863000u)), vec2(0x00000000u, 0xc0877000u));
  let twos = i32(round(f64_to_f32(bounded) * 1.442695));
  // ln 2 in two parts, the first short enough to multiply exactly.
  var parts = array(vec2(0xfee00000u, 0x3fe62e42u), vec2(0x35793c76u, 0x3dea39efu));
  var rest = bounded;
  for (var i = 0; i < 2; i++) { rest = sub_f64(rest, mul_f64(i32_to_f64(twos), parts[i])); }
  let excess = mul_f64(rest, exponential_series(rest));
  if twos == 0 && !is_zero_f64(less) { return excess; }
  let near = split_f64(add_f64(one_f64(), excess));
  return sub_f64(join_f64(0u, i32(near.z) + twos + 10, near.xy), less);
}

fn exp_f64(x: vec2<u32>) -> vec2<u32> { return exponential_f64(x, zero_f64()); }

fn expm1_f64(x: vec2<u32>) -> vec2<u32> { return exponential_f64(x, one_f64()); }

fn log_f64(x: vec2<u32>) -> vec2<u32> {
  if is_zero_f64(x) { return lowest_f64(); }
  if is_negative_i64(x) { return nan_f64(); }
  if !is_finite_f64(x) { return x; }
  let parts = split_f64(x);
  let above_root = u32(parts.y > 0x16a09eu);
  let near = vec2(parts.x, parts.y + 0x3fe00000u - (above_root << 20u));
  let s = div_f64(sub_f64(near, one_f64()), add_f64(near, one_f64()));
  let twos = mul_f64(i32_to_f64(i32(parts.z + above_root) - 1023), vec2(0xfefa39efu, 0x3fe62e42u));
  return add_f64(twos, mul_f64(add_f64(s, s), logarithm_series(mul_f64(s, s))));
}

// The error of rounding 1 + x cancels in the quotient.
fn log1p_f64(x: vec2<u32>) -> vec2<u32> {
  let sum = add_f64(one_f64(), x);
  if all(sum == one_f64()) | all(x == highest_f64()) { return x; }
  return mul_f64(log_f64(sum), div_f64(x, sub_f64(sum, one_f64())));
}

fn pow_f64(x: vec2<u32>, y: vec2<u32>) -> vec2<u32> {
  if is_zero_f64(y) | all(x == one_f64()) | (all(abs_f64(x) == one_f64()) & is_inf_f64(y)) {
    return one_f64();
  }
  let whole = all(floor_f64(y) == y);
  if !whole & less_f64(x, zero_f64()) & is_finite_f64(x) { return nan_f64(); }
  let odd = whole & less_u64(abs_f64(y), vec2(0x00000000u, 0x43400000u)) & ((whole_part_f64(y).x & 1u) != 0u);
  return copy_sign_f64(exp_f64(mul_f64(y, log_f64(abs_f64(x)))), select(vec2(0u), x, odd));
}

fn tanh_f64(x: vec2<u32>) -> vec2<u32> {
  let excess = expm1_f64(mul_f64(abs_f64(x), vec2(0x00000000u, 0xc0000000u)));
  return copy_sign_f64(div_f64(excess, add_f64(excess, vec2(0x00000000u, 0x40000000u))), x);
}

fn sigmoid_f64(x: vec2<u32>) -> vec2<u32> {
  return reciprocal_f64(add_f64(one_f64(), exp_f64(neg_f64(x))));
}

fn softplus_f64(x: vec2<u32>) -> vec2<u32> {
  return add_f64(relu_f64(x), log1p_f64(exp_f64(neg_f64(abs_f64(x)))));
}

// The first 128 bits after the point of |x| / 2pi, the lowest word first. Only 160 bits of 1 / 2pi
// matter: earlier ones give whole turns.
fn part_of_turn(x: vec2<u32>) -> vec4<u32> {
  var digits = array(
    0x00000000u, 0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u,
    0x4f10e410u, 0x7f9458eau, 0xf7aef158u, 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u,
    0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du, 0x4baed121u, 0x3a671c09u, 0xad17df90u, 0x4e64758eu,
    0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu, 0xf7816603u, 0xfbcbc462u, 0xd6829b47u,
    0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u, 0xfaf97c5eu, 0xcf41ce7du,
    0xe294a4bau, 0x9afed7ecu, 0x47e35742u, 0x1580cc11u,
  );
  let parts = split_f64(x);
  let start = parts.z - 1011u;
  var product = array<u32, 7>();
  for (var i = 0u; i < 5u; i++) {
    let at = start / 32u + 4u - i;
    let word = shift_left_u64(vec2(digits[at + 1u], digits[at]), vec2(start % 32u, 0u)).y;
    let low = add_u64(wide_product(word, parts.x), vec2(product[i], 0u));
    let high = add_u64(wide_product(word, parts.y), add_u64(vec2(low.y, 0u), vec2(product[i + 1u], 0u)));
    product[i] = low.x;
    product[i + 1u] = high.x;
    product[i + 2u] = high.y;
  }
  return vec4(product[1], product[2], product[3], product[4]);
}

// sin(|x| + quarters * pi / 2).
fn turned_sine(x: vec2<u32>, quarters: u32) -> vec2<u32> {
  if !is_finite_f64(x) { return nan_f64(); }
  var rest = abs_f64(x);
  var quadrant = quarters;
  if less_f64(vec2(0x00000000u, 0x3fe80000u), rest) {
    let turn = part_of_turn(x);
    let nearest = (turn.w + 0x20000000u) >> 30u;
    quadrant += nearest;
    let low = mul_f64(u64_to_f64(turn.xy), vec2(0x00000000u, 0x3bf00000u));
    let units = add_f64(i64_to_f64(vec2(turn.z, turn.w - (nearest << 30u))), low);
    rest = mul_f64(units, vec2(0x54442d18u, 0x3c1921fbu));
  }
  let sine = (quadrant & 1u) == 0u;
  let series = circular_series(neg_f64(mul_f64(rest, rest)), sine);
  return mul_f64(series, select(one_f64(), rest, sine)) ^ vec2(0u, (quadrant & 2u) << 30u);
}

fn sin_f64(x: vec2<u32>) -> vec2<u32> { return turned_sine(x, 0u) ^ vec2(0u, x.y & 0x80000000u); }

fn cos_f64(x: vec2<u32>) -> vec2<u32> { return turned_sine(x, 1u); }
